"""The client that agents use: `Memory`, made of one class for each group of methods, and `AsyncMemory` over it."""
