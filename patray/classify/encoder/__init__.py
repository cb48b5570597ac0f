"""Fine-tuning a Hugging Face encoder. Only `pipeline` knows about Ray."""
