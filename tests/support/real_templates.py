"""Load real chat templates from the trl package, and render them with transformers as an oracle."""

import importlib.util
from functools import cache
from pathlib import Path

from tests.support.shared_data import skip_or_fail

GRANITE = "ibm-granite/granite-4.0-350m"


def _find_package_directory(package):
    spec = importlib.util.find_spec(package)
    if spec is None:
        skip_or_fail(f"the package {package} is not installed")
    return Path(spec.origin).parent


def read_source(name):
    return (_find_package_directory("trl") / "chat_templates" / f"{name}.jinja").read_text("utf-8")


@cache
def create_tokenizer():
    """Return a tokenizer with an empty vocabulary, as rendering needs only special tokens."""
    _find_package_directory("transformers")
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer(models.BPE()), bos_token="<s>", eos_token="</s>"
    )


def apply_chat_template(name, messages, tools, **options):
    return create_tokenizer().apply_chat_template(
        messages, tools=tools, chat_template=read_source(name), tokenize=False, **options
    )
