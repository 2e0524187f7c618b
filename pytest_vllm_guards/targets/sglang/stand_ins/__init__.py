"""What takes the place of SGLang's model, drafter and compiled kernels."""
