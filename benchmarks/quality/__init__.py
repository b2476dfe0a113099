"""How right a real model's profiles, facts and summaries are, on public data, beside a plain call to the same model."""
