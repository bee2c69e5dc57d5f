"""Deep Q-learning and its variants. JAX is imported only when one of them trains."""
