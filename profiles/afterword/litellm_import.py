"""litellm, imported so that it stays quiet and off the network. That takes seconds, so few modules import this."""

import logging
import os

# It reads these as it is imported. Without them it fetches lists from the web and loads any .env file it finds.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")

import litellm

__all__ = ["litellm"]

litellm.suppress_debug_info = True
# At their lower levels these log whole prompts, and instructor repeats each fault that the worker reports itself.
for _name, _level in {"LiteLLM": logging.WARNING, "openai": logging.WARNING, "instructor": logging.CRITICAL}.items():
    if not logging.getLogger(_name).level:
        logging.getLogger(_name).setLevel(_level)
