"""Kiln leaves every signal's action, the mask and the signal stack alone, and takes no signal."""

import ctypes
import signal

from process import SOFTMAX, run_softmax, status, workers

STRUCT_BYTES = 256
POINTER_BYTES = 8
LIBC = ctypes.CDLL(None)


def first_pointer(call, *arguments):
    """Both struct sigaction and stack_t start with the address that matters."""
    struct = ctypes.create_string_buffer(STRUCT_BYTES)
    LIBC[call](*arguments, None, struct)
    return struct[:POINTER_BYTES]


def signal_state():
    handlers = [first_pointer("sigaction", number) for number in sorted(signal.valid_signals())]
    return handlers, first_pointer("sigaltstack"), status()["SigBlk"]


def main():
    before = signal_state()
    import kiln

    for flags in ["", "--async_compilation", "--contractions=onednn"]:
        run_softmax(kiln.Session(SOFTMAX, threads=2, flags=flags))
        product = kiln.Session(
            b"%x = input f32[8,8]; %y = dot %x, %x dtype=f32; return %y", flags=flags
        )
        assert product.run(None, {"x": [[1] * 8] * 8})[0].min() == 8
    assert signal_state() == before

    (worker,) = workers()
    blocked = int(status(worker)["SigBlk"], 16)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        assert blocked >> (number - 1) & 1


main()
