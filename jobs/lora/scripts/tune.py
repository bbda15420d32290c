"""Tunes a language model with Transformers' Trainer and PEFT. The lines with `flare` are all that federates it."""

import argparse
import pathlib

import muster.client.hf as flare
import peft
import transformers

BLOCK = 64


def blocks(path: str, tokenizer: transformers.PreTrainedTokenizerBase) -> list[dict[str, list[int]]]:
    tokens = tokenizer(pathlib.Path(path).read_text(), verbose=False)["input_ids"]
    parts = [tokens[start : start + BLOCK] for start in range(0, len(tokens) - BLOCK + 1, BLOCK)]
    return [{"input_ids": part, "labels": part} for part in parts]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=10, help="in each round")
    steps = parser.parse_args().steps
    transformers.set_seed(1)
    config = peft.LoraConfig.from_pretrained("adapter")
    tokenizer = transformers.AutoTokenizer.from_pretrained(config.base_model_name_or_path)
    base = transformers.AutoModelForCausalLM.from_pretrained(config.base_model_name_or_path)

    flare.init()
    trainer = transformers.Trainer(
        model=peft.get_peft_model(base, config),
        args=transformers.TrainingArguments(
            max_steps=steps,
            learning_rate=0.002,
            per_device_train_batch_size=4,
            save_strategy="no",
            disable_tqdm=True,
            use_cpu=flare.system_info()["device"] == "cpu",
        ),
        train_dataset=blocks(flare.dataset()["train"], tokenizer),
        eval_dataset=blocks(flare.dataset()["val"], tokenizer),
    )
    flare.patch(trainer)
    while flare.is_running():
        trainer.train()


if __name__ == "__main__":
    main()
