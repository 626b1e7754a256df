"""The built-in formats, named after vLLM's parsers. Variants differ only in how they render."""

from dataclasses import replace

from workspace.llm.textformats.description import Results, Shape, TextFormat
from workspace.llm.textformats.headed_calls import HarmonyMessages, HeadedCalls
from workspace.llm.textformats.json_calls import JsonCalls
from workspace.llm.textformats.python_calls import PythonCalls
from workspace.llm.textformats.tagged_calls import TaggedCalls

_NAME_PATTERN = r"(?P<name>[^\s<\[`]+)"
_JSON_LIST = JsonCalls(listed=True)
_TOOL_RESPONSE = Results("<tool_response>\n$content\n</tool_response>", between="\n")
_IPYTHON = Results("<|start_header_id|>ipython<|end_header_id|>\n\n$json<|eot_id|>")
_LLAMA_END_TOKENS = ("<|eot_id|>", "<|eom_id|>")


def _derive_variant(
    base: TextFormat, name: str, title: str, shape: Shape, results: Results | None = None
) -> TextFormat:
    shapes = (shape, *(other for other in base.shapes if other != shape))
    return replace(base, name=name, title=title, shapes=shapes, results=results or base.results)


HERMES = TextFormat(
    "hermes",
    "Hermes (also Qwen and Granite 4)",
    (Shape("<tool_call>\n", JsonCalls(), "\n</tool_call>"),),
    _TOOL_RESPONSE,
    between="\n",
    noise=("<|im_end|>", "<|end_of_text|>"),
    vllm_parser="hermes",
)

_QWEN_TAGS = TaggedCalls(
    name=("<function=", ">\n"),
    key=("<parameter=", ">"),
    value=("\n", "\n</parameter>\n"),
    end="</function>",
)
QWEN_XML = TextFormat(
    "qwen3_xml",
    "Qwen XML",
    (
        Shape("<tool_call>\n", _QWEN_TAGS, "\n</tool_call>"),
        # Qwen3-Coder often omits the outer tag.
        Shape("<function=", replace(_QWEN_TAGS, name=("", ">\n"))),
    ),
    _TOOL_RESPONSE,
    between="\n",
    noise=("<|im_end|>",),
    vllm_parser="qwen3_xml",
)

_GLM_TAGS = TaggedCalls(
    ("", "\n"), ("<arg_key>", "</arg_key>\n"), ("<arg_value>", "</arg_value>\n")
)
_GLM_COMPACT_TAGS = TaggedCalls(
    ("", ""), ("<arg_key>", "</arg_key>"), ("<arg_value>", "</arg_value>")
)
GLM = TextFormat(
    "glm45",
    "GLM",
    (Shape("<tool_call>", _GLM_TAGS, "</tool_call>"),),
    replace(_TOOL_RESPONSE, open="<|observation|>\n"),
    between="\n",
    noise=("<|observation|>", "<|user|>"),
    vllm_parser="glm45",
)

_LLAMA_JSON = JsonCalls("parameters", initials="{")
_LLAMA_BUILT_IN = Shape(
    "<|python_tag|>", PythonCalls(False, ".call", "code_interpreter", initials=""), "<|eom_id|>"
)
LLAMA_JSON = TextFormat(
    "llama3_json",
    "Llama 3 JSON",
    (
        Shape("", JsonCalls("parameters")),
        Shape("<|python_tag|>", _LLAMA_JSON),
        _LLAMA_BUILT_IN,
    ),
    _IPYTHON,
    between="; ",
    noise=_LLAMA_END_TOKENS,
    vllm_parser="llama3_json",
)

PYTHONIC = TextFormat(
    "pythonic",
    "pythonic",
    (
        Shape("", PythonCalls()),
        Shape("<|python_tag|>", PythonCalls()),
        Shape("<|tool_call_start|>", PythonCalls(), "<|tool_call_end|>"),
        Shape("<function_calls>", PythonCalls(listed=False), "</function_calls>"),
    ),
    _IPYTHON,
    noise=(*_LLAMA_END_TOKENS, "<|im_end|>"),
    vllm_parser="pythonic",
)

LLAMA_4 = TextFormat(
    "llama4_pythonic",
    "Llama 4",
    (Shape("<|python_start|>", PythonCalls(), "<|python_end|>"), Shape("", PythonCalls())),
    Results("<|header_start|>ipython<|header_end|>\n\n$json<|eot|>"),
    noise=("<|eot|>", "<|eom|>"),
    vllm_parser="llama4_pythonic",
)

_MISTRAL_HEADER = _NAME_PATTERN + r"\s*(?:\[CALL_ID\](?P<id>[^\s\[]*))?(?:\[ARGS\])?"
_MISTRAL_V3 = Shape("[TOOL_CALLS]", JsonCalls(listed=True, with_id=True))
MISTRAL = TextFormat(
    "mistral",
    "Mistral",
    (Shape("[TOOL_CALLS]", HeadedCalls("$name[ARGS]$arguments", _MISTRAL_HEADER)), _MISTRAL_V3),
    Results("[TOOL_RESULTS]$content[/TOOL_RESULTS]"),
    noise=("</s>",),
    thinking=("[THINK]", "[/THINK]"),
    vllm_parser="mistral",
)


def _build_deepseek_shape(layout: str) -> Shape:
    header = rf"(?:function<｜tool▁sep｜>)?{_NAME_PATTERN}\s*(?:<｜tool▁sep｜>|```(?:json)?)?"
    return Shape("<｜tool▁call▁begin｜>", HeadedCalls(layout, header), "<｜tool▁call▁end｜>")


DEEPSEEK = TextFormat(
    "deepseek_v3",
    "DeepSeek",
    (_build_deepseek_shape("function<｜tool▁sep｜>$name\n```json\n$arguments\n```"),),
    Results(
        "<｜tool▁output▁begin｜>$content<｜tool▁output▁end｜>",
        open="<｜tool▁outputs▁begin｜>",
        close="<｜tool▁outputs▁end｜>",
    ),
    section=("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"),
    noise=("<｜end▁of▁sentence｜>",),
    vllm_parser="deepseek_v3",
)

_KIMI_CALL = HeadedCalls(
    "functions.$name:$index<|tool_call_argument_begin|>$arguments",
    r"(?P<id>(?:functions\.)?(?P<name>[^\s<]+?)(?::\d+)?)\s*<\|tool_call_argument_begin\|>",
)
KIMI = TextFormat(
    "kimi_k2",
    "Kimi K2",
    (Shape("<|tool_call_begin|>", _KIMI_CALL, "<|tool_call_end|>"),),
    Results("## Return of $id\n$content", between="\n"),
    section=("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
    noise=("<|im_end|>",),
    vllm_parser="kimi_k2",
)

HARMONY = TextFormat(
    "openai",
    "harmony (gpt-oss)",
    (
        Shape("<|start|>", HarmonyMessages(), "<|call|>"),
        # The prompt has already opened the reply's first header.
        Shape("<|channel|>", HarmonyMessages(), "<|call|>"),
        Shape("to=functions.", HarmonyMessages("to=functions."), "<|call|>"),
    ),
    Results("<|start|>functions.$name to=assistant<|channel|>commentary<|message|>$json<|end|>"),
    noise=("<|end|>", "<|return|>"),
    vllm_parser="openai",
)

GRANITE = TextFormat(
    "granite",
    "Granite 3",
    (
        Shape("<|tool_call|>", _JSON_LIST),
        Shape("<tool_call>", _JSON_LIST),
        Shape("", replace(_JSON_LIST, initials="[")),
    ),
    Results("<|start_of_role|>tool_response<|end_of_role|>$content<|end_of_text|>", between="\n"),
    noise=("</tool_call>", "<|end_of_text|>"),
    vllm_parser="granite",
)

XLAM = TextFormat(
    "xlam",
    "xLAM",
    (
        Shape("", JsonCalls(listed=True, initials="[{`")),
        Shape("[TOOL_CALLS]", _JSON_LIST),
        Shape("<tool_call>", _JSON_LIST, "</tool_call>"),
    ),
    Results("<|im_start|>tool\n$content<|im_end|>"),
    noise=("<|im_end|>",),
    vllm_parser="xlam",
)

INTERNLM = TextFormat(
    "internlm",
    "InternLM",
    (
        Shape("<|action_start|><|plugin|>\n", JsonCalls("parameters"), "<|action_end|>"),
        Shape("<|action_start|> <|plugin|>", JsonCalls("parameters"), "<|action_end|>"),
    ),
    Results("<|im_start|>environment name=<|plugin|>\n$content<|im_end|>", between="\n"),
    noise=("<|im_end|>",),
    vllm_parser="internlm",
)

JAMBA = TextFormat(
    "jamba",
    "Jamba",
    (Shape("<tool_calls>", _JSON_LIST, "</tool_calls>"),),
    Results("$content", between="\n", open="<tool_responses>\n", close="\n</tool_responses>"),
    noise=("<|eom|>",),
    vllm_parser="jamba",
)

# If several formats score equally for a leaked call, detection returns the first.
FORMATS = (
    HERMES,
    QWEN_XML,
    GLM,
    MISTRAL,
    LLAMA_JSON,
    PYTHONIC,
    LLAMA_4,
    DEEPSEEK,
    KIMI,
    HARMONY,
    XLAM,
    GRANITE,
    INTERNLM,
    JAMBA,
)

VARIANTS = (
    _derive_variant(
        replace(LLAMA_JSON, between=""), "llama3_builtin", "Llama built-ins", _LLAMA_BUILT_IN
    ),
    _derive_variant(
        MISTRAL,
        "mistral_v3",
        "Mistral v3",
        _MISTRAL_V3,
        Results('[TOOL_RESULTS]{"content": $content, "call_id": "$id"}[/TOOL_RESULTS]'),
    ),
    _derive_variant(
        MISTRAL,
        "mistral_v11",
        "Mistral v11",
        Shape("[TOOL_CALLS]", HeadedCalls("$name[CALL_ID]$id[ARGS]$arguments", _MISTRAL_HEADER)),
        Results("[TOOL_RESULTS]$id[TOOL_CONTENT]$content[/TOOL_RESULTS]"),
    ),
    _derive_variant(
        DEEPSEEK,
        "deepseek_v31",
        "DeepSeek V3.1",
        _build_deepseek_shape("$name<｜tool▁sep｜>$arguments"),
    ),
    _derive_variant(
        GLM, "glm47", "GLM 4.7", Shape("<tool_call>", _GLM_COMPACT_TAGS, "</tool_call>")
    ),
)
