"""Models for the tests of `kiln explain` and of its page."""

import numpy as np

from text_models import make_model, model_bytes

# Each name that a model might hold, and how a person should see it.
AWKWARD_NAMES = {
    b"</script><script>document.title = 'ran'</script>": None,
    b"<!--<script>": None,
    b"<img src=x onerror=\"document.title = 'ran'\">": None,
    b'say "hello"]; n0 -> n0; x [label="': None,
    b"\\N and \\l and a last \\": None,
    b"&lt; &#65; &": None,
    b'"The report goes here."': None,
    "größe 大小 🔥".encode(): None,
    b"two\nlines\r\tand \x1b[2J": r"two\x0alines\x0d\x09and \x1b[2J",
    b"not \xff UTF-8 \xc3": r"not \xff UTF-8 \xc3",
}
SHOWN_NAMES = [shown or name.decode() for name, shown in AWKWARD_NAMES.items()]


def with_awkward_names():
    """Each name is that of a kernel's op, of an op that stays outside, and of an output."""
    count = len(AWKWARD_NAMES)
    outputs = ", ".join(f"float[4] y{i}" for i in range(count))
    nodes = " ".join(f"t{i} = Add(x, w{i}) y{i} = CumSum(t{i}, axis)" for i in range(count))
    weights = {f"w{i}": np.full(4, i + 1, np.float32) for i in range(count)}
    model = make_model(f"(float[4] x) => ({outputs}) {{ {nodes} }}", axis=np.array(0), **weights)
    # Protobuf's Python would refuse to write bytes that are not UTF-8.
    stand_ins = [f"@{i}".ljust(len(name), "@") for i, name in enumerate(AWKWARD_NAMES)]
    for i, stand_in in enumerate(stand_ins):
        compiled, outside = model.graph.node[2 * i : 2 * i + 2]
        compiled.name = outside.name = outside.output[0] = model.graph.output[i].name = stand_in
    content = model.SerializeToString()
    for stand_in, name in zip(stand_ins, AWKWARD_NAMES):
        content = content.replace(stand_in.encode(), name)
    return content


def three_places():
    """With THREE_PLACES_FLAG: a product on oneDNN, a kernel, a scan outside, and a kernel."""
    model = make_model(
        """(float[batch, 32] x) => (float[batch, 16] y) {
            product = MatMul(x, w)
            squashed = Tanh(product)
            running = CumSum(squashed, axis)
            y = Mul(running, product)
        }""",
        w=np.ones((32, 16), np.float32),
        axis=np.array(1),
    )
    for node in model.graph.node:
        node.name = f"/{node.output[0]}"
    return model.SerializeToString()


THREE_PLACES_FLAG = "--onednn_ops=/product"

# A loop that is not compiled, since its body holds a branch that holds a scan.
NESTED_REGIONS = model_bytes(
    """(int64 steps, bool choice, float[4] x) => (float[4] y) {
        forever = Constant <value = bool {1}> ()
        y = Loop <body = body (int64 step, bool going, float[4] old) => (bool still, float[4] new) {
            still = Identity(going)
            new = If <
                then_branch = sums () => (float[4] summed) { summed = CumSum(old, axis) },
                else_branch = squashes () => (float[4] squashed) { squashed = Tanh(old) }
            > (choice)
        }> (steps, forever, x)
    }""",
    axis=np.array(0),
)
