"""Generated patents and a tiny random encoder, for tests and benchmarks."""

import random

import pyarrow as pa
import pyarrow.parquet as pq

TOPICS = {
    "A61B17/29": "forceps jaw tissue surgical grasp incision",
    "A61K9/20": "tablet dose coating drug release granule",
    "B60K6/48": "hybrid engine clutch wheel torque vehicle",
    "G06F16/22": "database index query record table storage",
    "G06N3/08": "neural layer training gradient weight inference",
    "H04L9/32": "signature key cipher message verify certificate",
}
FILLER = "a the of with and for system method device comprising wherein first second unit having"


def patents(count, seed=0, start=0, words=12):
    """Rows whose words give their classes away. Of every ten, six train, two validate and two test."""
    rng = random.Random(seed)
    rows = []
    for number in range(start, start + count):
        symbols = rng.sample(list(TOPICS), rng.choice([1, 1, 2]))
        vocabulary = " ".join([TOPICS[symbols[0]], *(TOPICS[s] for s in symbols), FILLER]).split()
        lengths = {"title": 4, "abstract": words, "claims": 2 * words, "description": 3 * words}
        texts = {f: " ".join(rng.choices(vocabulary, k=rng.randint(n, 2 * n))) for f, n in lengths.items()}
        split = (["train"] * 6 + ["valid"] * 2 + ["test"] * 2)[number % 10]
        labels = {"cpc": symbols, "ipc": symbols, "main_ipc": symbols[0]}
        rows.append({"id": f"US{9000000 + number}", **texts, **labels, "split": split})
    return rows


def write_corpus(path, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path, **options)
    return path


def write_encoder(folder, family="roberta", **config):
    """A four-layer encoder with random weights and a word-level tokenizer that knows `patents`."""
    import torch
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
    from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

    words = ["<s>", "<pad>", "</s>", "<unk>", *" ".join([*TOPICS.values(), FILLER]).split()]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, unk_token="<unk>"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    special = {"cls": "<s>", "pad": "<pad>", "sep": "</s>", "unk": "<unk>"}
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, model_max_length=512, **{f"{k}_token": v for k, v in special.items()}
    ).save_pretrained(folder)
    shape = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 64}
    shape |= {"vocab_size": len(words), "max_position_embeddings": 514, "pad_token_id": 1}
    torch.manual_seed(0)
    model = AutoModel.from_config(AutoConfig.for_model(family, **shape | {"initializer_range": 0.1} | config))
    model.save_pretrained(folder)
    return folder
