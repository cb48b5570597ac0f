"""Time of a fine-tuning epoch: patray beside the Hugging Face Trainer. Needs no Ray.

    python benchmarks/train.py CORPUS [--encoder NAME] [--random-weights] [--patents N]

All three train the top three layers, the pooler and the head, in batches of 64, on the same abstracts.
patray's one pass through the frozen layers is spread over 15 epochs and 5 seeds. The Trainer gets whole
epochs of the same patents, except when padded to 512, where every batch costs the same and a part will do.
"""

import argparse
import json
import re
import tempfile
import time
import zlib

import numpy as np
import torch
import transformers

from patray.classify.encoder.engine import Engine
from patray.classify.encoder.features import Features, Tokenized
from patray.classify.encoder.loop import Learner
from patray.classify.encoder.network import Tokenizer, load_network, wrap
from patray.classify.encoder.settings import EncoderSettings
from patray.classify.encoder.shelves import choose_place
from patray.classify.encoder.team import Team
from patray.corpus.table import Corpus
from patray.evaluate.labels import true_labels
from patray.hub import model_folder

PASSES_SERVED = 15 * 5
TEAM = Team(gpu=torch.cuda.is_available())


def timed(work):
    wait = torch.cuda.synchronize if TEAM.gpu else lambda: None
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


class Plain(torch.nn.Module):
    """The same network through Hugging Face's own forward pass."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, input_ids, attention_mask, labels):
        pooled = self.network.backbone(input_ids=input_ids, attention_mask=attention_mask).pooler_output
        logits = self.network.head(self.network.dropout(pooled))
        return {"loss": torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)}


def trainer_seconds(network, tokens, targets, *, padded, batch, epochs):
    """Seconds a patent, and the share of padding."""
    seen = [0, 0]

    def collate(rows):
        width = 512 if padded else max(len(row["input_ids"]) for row in rows)
        ids = torch.full((len(rows), width), network.backbone.config.pad_token_id)
        mask = torch.zeros_like(ids)
        for index, row in enumerate(rows):
            ids[index, : len(row["input_ids"])] = torch.tensor(row["input_ids"])
            mask[index, : len(row["input_ids"])] = 1
        seen[0] += int(mask.sum())
        seen[1] += mask.numel()
        return {
            "input_ids": ids,
            "attention_mask": mask,
            "labels": torch.stack([row["labels"] for row in rows]),
        }

    marks = []

    class Clock(transformers.TrainerCallback):
        def on_epoch_begin(self, *_, **__):
            timed(lambda: None)
            marks.append(time.perf_counter())

        on_epoch_end = on_epoch_begin

    rows = [
        {"input_ids": t.tolist(), "labels": torch.tensor(y)} for t, y in zip(tokens, targets, strict=True)
    ]
    # The Trainer's own `group_by_length` sorts within spans of the data, and pads a small sample far more
    # than it would a real corpus. Sorting everything is the best that it could do.
    rows.sort(key=lambda row: -len(row["input_ids"]))
    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            per_device_train_batch_size=batch,
            gradient_accumulation_steps=max(min(64, len(rows)) // batch, 1),
            num_train_epochs=epochs,
            lr_scheduler_type="constant",
            max_grad_norm=0,
            optim="adamw_torch_fused",
            train_sampling_strategy="sequential",
            bf16=TEAM.gpu and torch.cuda.is_bf16_supported(including_emulation=False),
            dataloader_pin_memory=TEAM.gpu,
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            report_to=[],
        )
        trainer = transformers.Trainer(Plain(network), arguments, collate, rows, callbacks=[Clock()])
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    return (marks[-1] - marks[-2]) / len(rows), 1 - seen[0] / seen[1]


def matrix_rate(engine):
    """Operations a second on a large product, at best."""
    size = 8192 if TEAM.gpu else 2048
    a, b = (torch.randn(size, size, device=engine.device, dtype=engine.dtype) for _ in range(2))
    return 2 * size**3 / min(timed(lambda: a @ b.T) for _ in range(10))


def operations(network, lengths):
    """The matrix operations that patray's epoch needs, forward and backward, with no padding."""
    config, trained = network.backbone.config, 3
    width, heads = config.hidden_size, config.num_attention_heads
    dense = 4 * width**2 + 2 * width * config.intermediate_size
    whole = (trained - 1) * (dense * lengths.sum() + 2 * width * (lengths**2).sum())
    first_token = (dense + width**2 + network.head.weight.numel()) * len(
        lengths
    ) + 2 * heads * width * lengths.sum()
    # Nothing needs the gradient of the lowest trained layer's input.
    return 2 * (3 * float(whole + first_token) - 3 * width**2 * float(lengths.sum()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--encoder", default=EncoderSettings().name)
    parser.add_argument(
        "--random-weights", action="store_true", help="roberta-base's shape, with no download"
    )
    parser.add_argument("--patents", type=int, default=8192 if TEAM.gpu else 192)
    options = parser.parse_args()

    table = next(Corpus.open(options.corpus).batches(["abstract", "ipc"], options.patents))
    texts, true = table["abstract"].to_pylist(), true_labels(table, "subclass", "ipc")
    labels = sorted({label for row in true for label in row})
    settings = EncoderSettings(name=options.encoder)
    if options.random_weights:
        config = transformers.RobertaConfig(max_position_embeddings=514, type_vocab_size=1)
        network = wrap(transformers.RobertaModel(config), len(labels), settings)
        # Pieces of up to nine letters come to about as many as RoBERTa's tokens.
        pieces = [["", *re.findall(r"\w{1,9}|\S", text)[:510], ""] for text in texts]
        tokens = [np.array([4 + zlib.crc32(p.encode()) % 50000 for p in row], np.int32) for row in pieces]
    else:
        network = load_network(model_folder(settings.name), len(labels), settings)
        tokens = Tokenizer(model_folder(settings.name), 512)(texts)

    engine = Engine(network, "subclass", TEAM.device)
    features = Features(engine, [Tokenized(tokens, true)], labels)
    place = choose_place(
        int(features.lengths.sum()) * network.width * engine.dtype.itemsize, engine.device, 1
    )
    once = timed(lambda: features.shelve(place, lambda _: None)) / len(texts)
    learner = Learner(features, len(texts), settings, TEAM)
    learner.start(0, [])
    epoch = np.mean([timed(lambda n=n: learner.epoch(n, lambda _: None)) for n in range(3)][1:]) / len(texts)
    ours, rate = epoch + once / PASSES_SERVED, matrix_rate(engine)
    result = {
        "device": torch.cuda.get_device_name() if TEAM.gpu else f"{torch.get_num_threads()} CPU threads",
        "patents": len(texts),
        "mean_tokens": round(features.lengths.mean(), 1),
        "frozen_pass_patents_per_s": round(1 / once, 2),
        "patray_patents_per_s": round(1 / ours, 2),
        "matrix_gflops": round(rate / 1e9),
        "share_of_matrix_rate": round(operations(network, features.lengths) / len(texts) / epoch / rate, 3),
    }
    targets = features.targets.toarray().astype(np.float32)
    network.zero_grad()
    # A CPU does best on small passes whose gradients add up to the batch, and they also pad least.
    batch, epochs, sample = (64, 2, 1024) if TEAM.gpu else (8, 1, 24)
    for name, count, padded in [("best", len(texts), False), ("512", sample, True)]:
        seconds, padding = trainer_seconds(
            network, tokens[:count], targets[:count], padded=padded, batch=batch, epochs=epochs
        )
        result[f"trainer_{name}"] = {
            "patents_per_s": round(1 / seconds, 2),
            "padding": round(padding, 3),
            "patray_is_faster_by": round(seconds / ours, 2),
        }
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
