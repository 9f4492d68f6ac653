"""Published models, with their own weights, match eager mode at several sizes."""

import importlib

import pytest
import torch
from checks import compiled, expect_eager, group_counts, left_to_pytorch

pytestmark = [pytest.mark.large, pytest.mark.parametrize("freezing", [False, True])]

TOLERANCES = {"rtol": 1e-3, "atol": 1e-3}


def pretrained(kind, name):
    transformers = importlib.import_module("transformers")
    return getattr(transformers, kind).from_pretrained(name, dtype=torch.float32).eval()


@torch.no_grad()
def expect_whole(caplog, function, freezing, *calls):
    """The second sizes make Dynamo trace again, with symbols. The third then compile nothing."""
    fast = compiled(function, freezing=freezing)
    for inputs in calls:
        expect_eager(fast, function, *inputs, **TOLERANCES)
    assert (group_counts(caplog), left_to_pytorch(caplog)) == ([1, 1], [])


@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_an_image_classifier(name, freezing, caplog):
    model = pretrained("AutoModelForImageClassification", name)
    calls = [[torch.randn(batch, 3, 224, 224)] for batch in (1, 2, 3)]
    expect_whole(caplog, lambda images: model(images).logits, freezing, *calls)


def test_bert(freezing, caplog):
    model = pretrained("AutoModel", "google-bert/bert-base-uncased")

    def tokens(batch, length):
        mask = torch.arange(length) < length - 3 * torch.arange(batch)[:, None]
        return torch.randint(1000, 20000, (batch, length)), mask.long()

    calls = tokens(2, 16), tokens(3, 40), tokens(4, 23)
    expect_whole(caplog, lambda ids, mask: model(ids, mask).to_tuple(), freezing, *calls)


def test_whisper(freezing, caplog):
    model = pretrained("WhisperForConditionalGeneration", "openai/whisper-tiny")

    def transcribe(features, ids):
        return model(features, decoder_input_ids=ids, use_cache=False).logits

    calls = [(torch.randn(1, 80, 3000), torch.randint(50000, (1, length))) for length in (4, 9, 6)]
    expect_whole(caplog, transcribe, freezing, *calls)


def test_smollm2_generates_the_same_text(freezing, caplog):
    model = pretrained("AutoModelForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct")
    prompt = torch.tensor([[504, 3575, 282, 4649, 314]])

    def generate():
        return model.generate(
            prompt,
            min_new_tokens=12,
            max_new_tokens=12,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )

    wanted = generate()
    model.forward = compiled(model.forward, freezing=freezing)
    found = generate()
    assert torch.equal(found.sequences, wanted.sequences)
    torch.testing.assert_close(found.logits, wanted.logits, **TOLERANCES)
    # There is a graph for the prompt, one for the first length of the cache, and one for any other.
    assert (group_counts(caplog), left_to_pytorch(caplog)) == ([1, 1, 1], [])
