"""Worker process that renders chat templates: one JSON line per request and per response.

Jinja's sandbox restricts attribute access, but not CPU time or memory. In a separate process, the
operating system enforces those limits without affecting the server.
"""

import faulthandler
import json
import os
import signal
import sys
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, TemplateSyntaxError, ext, nodes
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from workspace.common.limits import (
    MAX_PROMPT_CHARACTERS,
    MAX_TEMPLATE_CHARACTERS,
    MAX_TEMPLATE_MEMORY,
)

_MAX_GROWTH_FACTOR = 8


class _GenerationExtension(ext.Extension):
    """Supports `{% generation %}`, which marks assistant text for training and renders its body."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Replace Jinja's `tojson`, whose sorted keys and HTML escapes differ from training data."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


@lru_cache(maxsize=32)
def _compile_template(source: str) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationExtension, ext.loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _raise_exception
    environment.globals["strftime_now"] = lambda date_format: datetime.now().strftime(date_format)
    return environment.from_string(source)


def _render_prompt(source: str, variables: dict[str, Any], max_length: int) -> dict[str, str]:
    try:
        prompt = _compile_template(source).render(variables)
    except MemoryError:
        return {"limit": f"it needs more than {MAX_TEMPLATE_MEMORY >> 20} MiB of memory"}
    except TemplateSyntaxError as error:
        return {"failed": f"line {error.lineno} is not valid Jinja: {error.message}"[:1000]}
    except Exception as error:  # a template can raise any Python exception
        return {"failed": (str(error) or type(error).__name__)[:1000]}
    if len(prompt) > max_length:
        return {"limit": f"its prompt has more than {max_length:,} characters"}
    return {"prompt": prompt}


def _set_kill_timer(seconds: float) -> None:
    """Kill this process after `seconds`, or cancel the timer if `seconds` is 0.

    Neither mechanism needs the GIL, so both also interrupt a long native operation.
    """
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, seconds)
    elif seconds:
        faulthandler.dump_traceback_later(seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def main() -> None:
    if sys.platform != "win32":
        os.nice(5)  # lower priority than the server
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MAX_TEMPLATE_MEMORY, MAX_TEMPLATE_MEMORY))
    for line in sys.stdin:
        source, variables, seconds = json.loads(line)
        # Each lane buffers and stores its prompt, so limit the output relative to the input size.
        max_length = min(
            MAX_PROMPT_CHARACTERS, MAX_TEMPLATE_CHARACTERS + _MAX_GROWTH_FACTOR * len(line)
        )
        _set_kill_timer(seconds)
        print(json.dumps(_render_prompt(source, variables, max_length)), flush=True)
        _set_kill_timer(0)


if __name__ == "__main__":
    main()
