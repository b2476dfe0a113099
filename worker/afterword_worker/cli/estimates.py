"""What digesting will take, in words."""

from afterword import Estimate
from afterword.text import plural
from afterword_worker.cli.output import printable


def described(estimate: Estimate) -> str:
    sizes = ", ".join(plural(getattr(estimate, f"{kind}s"), kind) for kind in ("user", "session", "message"))
    calls = f"{plural(estimate.calls, 'call')} to {estimate.model or 'the model'}"
    tokens = f"{estimate.input_tokens:,} tokens in and {estimate.output_tokens:,} out"
    return printable(f"{sizes}: about {calls}, {tokens}, {_price(estimate.cost)}.")


def _price(dollars: float | None) -> str:
    if dollars is None:
        return "at a price that is not known"
    if dollars < 0.0001:
        return "for less than $0.0001" if dollars else "at no charge"
    return f"for about ${dollars:,.{4 if dollars < 1 else 2}f}"
