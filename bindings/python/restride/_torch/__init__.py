"""All that imports PyTorch. Nothing here is imported until PyTorch itself has been."""
