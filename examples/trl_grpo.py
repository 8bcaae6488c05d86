"""GRPO in TRL, rewarded by the gateway. Start one, install trl, then: python examples/trl_grpo.py"""

import argparse

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from genrm_gateway import TrlReward

QUESTIONS = ["Name a prime above 10.", "Why is the sky blue?", "Write a line about rain.", "What is a mutex?"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--url", help="by default GENRM_URL, else http://127.0.0.1:8400")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--steps", type=int, default=2)
parser.add_argument("--output-dir", default="trainer_output")
arguments = parser.parse_args()

trainer = GRPOTrainer(
    model=arguments.model,
    reward_funcs=TrlReward(arguments.url),
    train_dataset=Dataset.from_list([{"prompt": [{"role": "user", "content": text}]} for text in QUESTIONS]),
    args=GRPOConfig(
        output_dir=arguments.output_dir,
        num_generations=4,
        per_device_train_batch_size=4,
        max_completion_length=32,
        max_steps=arguments.steps,
        logging_steps=1,
        use_cpu=not torch.cuda.is_available(),
        bf16=torch.cuda.is_available(),
    ),
)
trainer.train()
