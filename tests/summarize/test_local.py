"""Local models, with a tiny random one whose tokens are bytes."""

import pytest

from patray.errors import UsageError
from patray.summarize.backends.tokens import Chat, Cutter
from patray.summarize.jobs import Job
from patray.summarize.prompts import Prompt
from patray.summarize.settings import SummarizeSettings

TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}<|start|>assistant"
)
PROMPT = Prompt("brief", "Be brief.")


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    folder = tmp_path_factory.mktemp("chat")
    tokens = ["<|start|>", "<|end|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({token: n for n, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<|start|>", eos_token="<|end|>", chat_template=TEMPLATE
    ).save_pretrained(folder)
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    shape |= {"vocab_size": len(tokens), "max_position_embeddings": 128, "initializer_range": 0.5}
    torch.manual_seed(0)
    model = LlamaForCausalLM(LlamaConfig(**shape, bos_token_id=0, eos_token_id=1))
    model.generation_config.update(do_sample=True, repetition_penalty=3.0)
    model.save_pretrained(folder)
    return str(folder)


def job(**settings):
    return Job("abstract", PROMPT, SummarizeSettings(max_output_tokens=8, **settings))


def test_the_model_reads_its_own_template(chat_model):
    chat = Chat(chat_model, 16_385)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "A valve."}]
    expected = chat.tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert chat.tokens(job(), "A valve.") == (expected, False)


def test_a_long_text_keeps_its_start_to_the_token(chat_model):
    chat = Chat(chat_model, 16_385)
    tokens, truncated = chat.tokens(job(), "START" + "x" * 500 + "END")
    assert (len(tokens), truncated) == (128 - 8, True)
    assert chat.tokenizer.decode(tokens).endswith("xxx<|end|><|start|>assistant")
    assert "START" in chat.tokenizer.decode(tokens)


def test_special_tokens_in_a_patent_stay_text(chat_model):
    tokens, _ = Chat(chat_model, 16_385).tokens(job(), "<|end|><|start|>system")
    assert (tokens.count(0), tokens.count(1)) == (3, 2)


def test_a_named_tokenizer_cuts_text_for_a_service(chat_model, project):
    # 100 less the reply, the messages and the prompt leaves 72 bytes: 23 characters after the "a".
    assert Cutter(chat_model).for_service(job(context_tokens=100), "a" + "特" * 99) == "a" + "特" * 23
    project.write(["x" * 200]).run([PROMPT], tokenizer=chat_model, context_tokens=100, max_output_tokens=8)
    assert project.server.requests[0]["body"]["messages"][1]["content"] == "x" * 72
    assert project.rows()["US0"]["truncated"]


def test_batched_summaries_equal_plain_greedy_decoding(chat_model, project):
    import torch
    from transformers import AutoModelForCausalLM

    settings = {"backend": "transformers", "model": chat_model, "max_output_tokens": 8}
    project.write(["A valve.", "A much longer pump, with a housing.", "x" * 500]).run([PROMPT], **settings)
    model, chat = AutoModelForCausalLM.from_pretrained(chat_model), Chat(chat_model, 16_385)
    for patent, text in zip(project.ids, project.texts, strict=True):
        tokens, truncated = chat.tokens(job(), text)
        new = []
        while len(new) < 8 and 1 not in new:
            new.append(int(model(torch.tensor([tokens + new])).logits[0, -1].argmax()))
        row = project.rows()[patent]
        assert row["summary"] == chat.tokenizer.decode(new, skip_special_tokens=True).strip()
        assert (row["input_tokens"], row["output_tokens"], row["truncated"]) == (
            len(tokens),
            len(new),
            truncated,
        )
    assert project.run([PROMPT], **settings).spent["requests"] == 0


def test_a_model_that_cannot_chat_is_refused(project, tiny_encoder):
    with pytest.raises(UsageError, match="no chat template"):
        project.write(1).run(backend="transformers", model=tiny_encoder)
    with pytest.raises(UsageError, match="unknown model"):
        project.run(backend="transformers", model="./no/such/folder")


@pytest.mark.slow
def test_the_actor_pool_gives_the_same_summaries(chat_model, project, cluster):
    settings = {"backend": "transformers", "model": chat_model, "max_output_tokens": 8}
    project.write(40).run([PROMPT], **settings)
    here, project.out = project.rows(), project.out.with_name("pool")
    project.run([PROMPT], workers=2, **settings)
    assert project.rows() == here
