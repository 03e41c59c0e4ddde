"""Task workers, node executors and webhook delivery."""
