"""Pydantic models of the spec, which has the same format in files and in the API."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from workspace.common import documents, json_pointer, json_text
from workspace.common.errors import BadInput
from workspace.common.json_fragments import Fragment
from workspace.common.json_text import Json, JsonObject
from workspace.common.limits import MAX_LANES
from workspace.llm import importers, textformats, translate
from workspace.llm.schema import validation
from workspace.llm.types import (
    Effort,
    Features,
    Message,
    RemoteMcp,
    Request,
    ResponseFormat,
    Text,
    Tool,
    UserMessage,
)
from workspace.spec.expectation_checks import ExpectationChecker
from workspace.spec.expectation_parsing import parse_expectation
from workspace.spec.expectations import Expectation, Rubric, iter_criteria

MAX_STEPS = 100
MAX_SIMULATED_MESSAGES = 50
MAX_RUBRICS = 100


def _reject_blank_text(text: str) -> str:
    if not text.strip():
        raise ValueError("expected a non-empty string")
    return text


def _validate_model_id(model: str) -> str:
    provider, _, name = model.partition("/")
    if not (provider and name):
        raise ValueError(f'"{model}" must have the form provider/model, as in ollama/qwen3')
    return model


Name = Annotated[str, Field(min_length=1, max_length=300, pattern=r"^[^\x00-\x1f]*$")]
ModelId = Annotated[Name, AfterValidator(_validate_model_id)]
NonBlankText = Annotated[str, AfterValidator(_reject_blank_text)]
_RESULT_KEYS = {"result", "error", "images"}


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class RemoteMcpSettings(StrictModel):
    server: Name = Field(description="A saved MCP connection, which the provider calls itself.")
    require_approval: bool = True


class FeatureSettings(StrictModel):
    web_search: bool = False
    web_fetch: bool = False
    code_execution: bool = False
    file_search: list[str] = Field([], description="Vector store ids.")
    tool_search: Literal["regex", "bm25"] | None = None
    programmatic: bool = False
    cache_tools: bool = False
    validated: bool = False
    documents: list[JsonObject] = []
    remote_mcp: list[RemoteMcpSettings] = []

    def to_features(self, remote_mcp: tuple[RemoteMcp, ...]) -> Features:
        fields: JsonObject = {k: tuple(v) if isinstance(v, list) else v for k, v in self}
        fields["remote_mcp"] = remote_mcp
        return Features(**fields)


class ResponseFormatSettings(StrictModel):
    json_schema: JsonObject | None = Field(None, description="If omitted, any JSON object.")
    name: str = "response"
    strict: bool = False

    @field_validator("json_schema")
    @classmethod
    def _validate_json_schema(cls, schema: JsonObject | None) -> JsonObject | None:
        if schema is not None:
            validation.check_schema(schema, "")
        return schema


class Controls(StrictModel):
    """Request settings. A spec sets them for all columns, and each column can override them."""

    system: str | None = None
    tool_choice: Any = Field(
        "auto", description='auto, none, required, {"name": N} or {"allowed": [N]}.'
    )
    parallel: bool = True
    strict: bool = False
    inline_refs: bool = False
    stream: bool = True
    retries: int = Field(2, ge=0, le=10)
    max_turns: int = Field(8, ge=1, le=100)
    reasoning_effort: Effort | None = None
    max_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, ge=0, le=1)
    seed: int | None = None
    stop: list[str] = []
    response_format: ResponseFormatSettings | None = None
    features: FeatureSettings = Field(default_factory=FeatureSettings)
    raw: JsonObject = Field({}, description="Fields merged into the provider's request body.")
    text_format: Name | None = Field(None, description="Parse tool calls from the reply's text.")

    @field_validator("raw")
    @classmethod
    def _validate_raw(cls, raw: JsonObject) -> JsonObject:
        translate.validate_raw_fields(raw)
        return raw

    @field_validator("text_format")
    @classmethod
    def _validate_text_format(cls, name: str | None) -> str | None:
        if name is not None and name not in textformats.names():
            raise ValueError(
                f'unknown format "{name}"; use one of {", ".join(textformats.names())}'
            )
        return name


class Column(Controls):
    model: ModelId = Field(description="provider/model")
    label: Name | None = None


class ToolResultInput(StrictModel):
    """The result or error of a tool call."""

    result: Any = None
    error: Any = Field(None, description="Set instead of `result` when the tool fails.")
    images: list[Annotated[str, Field(pattern=r"^data:image/[\w.+-]+;base64,")]] = []

    @model_validator(mode="after")
    def _require_one_outcome(self) -> Self:
        if "result" in self.model_fields_set and self.error is not None:
            raise ValueError("set either `result` or `error`, not both")
        if not self.model_fields_set & _RESULT_KEYS:
            raise ValueError("`result` or `error` is required")
        return self


class MockResultRule(ToolResultInput):
    when: JsonObject = Field({}, description="Arguments that the call must have.")


class McpSource(StrictModel):
    server: Name = Field(description="A saved MCP connection.")
    tools: list[str] | None = Field(None, description="If omitted, all its tools are imported.")


class EnvironmentSettings(StrictModel):
    name: Name = Field(description="An environment that the operator has defined.")
    config: JsonObject = Field({}, description="Keyword arguments of its constructor.")
    tools: list[str] | None = Field(None, description="If omitted, all its tools are imported.")


class Step(StrictModel):
    prompt: NonBlankText
    expect: Any = Field(None, description="Judges this step's turns.")


class SimulatedUser(StrictModel):
    model: ModelId = Field(description="provider/model")
    instructions: NonBlankText
    max_messages: int = Field(5, ge=1, le=MAX_SIMULATED_MESSAGES)


class Spec(Controls):
    models: list[Column] = Field([], description="Each is provider/model, or a column.")
    title: str = Field("", max_length=300)
    prompt: str | None = None
    messages: Any = Field(None, description="History, in any vendor's format.")
    tools: Any = Field([], description="In any vendor's format, or an MCP tools/list result.")
    repeats: int = Field(1, ge=1, le=MAX_LANES)
    results: dict[str, list[MockResultRule]] = Field(
        {}, description="By tool: one rule or several."
    )
    mcp: list[McpSource] = []
    environment: EnvironmentSettings | None = Field(None, description="A name, or an object.")
    expect: Any = None
    steps: list[Step] = Field([], max_length=MAX_STEPS, description="In place of `prompt`.")
    simulated_user: SimulatedUser | None = None
    judge: ModelId | None = Field(None, description="The provider/model that judges a `rubric`.")

    @field_validator("environment", mode="before")
    @classmethod
    def _normalize_environment(cls, environment: Json) -> Json:
        return {"name": environment} if isinstance(environment, str) else environment

    @field_validator("steps", mode="before")
    @classmethod
    def _normalize_steps(cls, steps: Json) -> Json:
        return [] if steps is None else steps

    @field_validator("models", mode="before")
    @classmethod
    def _normalize_models(cls, models: Json) -> Json:
        if not isinstance(models, list):
            return models
        return [{"model": model} if isinstance(model, str) else model for model in models]

    @field_validator("results", mode="before")
    @classmethod
    def _normalize_results(cls, results: Json) -> Json:
        if not isinstance(results, dict):
            return {} if results is None else results
        for name, rules in results.items():
            if not (
                isinstance(rules, list) or (isinstance(rules, dict) and rules.keys() & _RESULT_KEYS)
            ):
                raise ValueError(
                    f'{json_text.dumps(name)} must be {{"result": …}} or {{"error": …}}'
                )
        return {
            name: rules if isinstance(rules, list) else [rules] for name, rules in results.items()
        }

    @cached_property
    def neutral_tools(self) -> tuple[Tool, ...]:
        return () if self.tools in (None, []) else importers.parse_tools(self.tools)

    @cached_property
    def _history(self) -> tuple[str, tuple[Message, ...]]:
        return ("", ()) if self.messages is None else importers.parse_messages(self.messages)

    @cached_property
    def _last_cache_mark_index(self) -> int | None:
        items = enumerate(self.messages if isinstance(self.messages, list) else ())
        indexes = (index for index, item in items if any(importers.find_cache_marks(item)))
        return max(indexes, default=None)

    @cached_property
    def expectation(self) -> Expectation | None:
        return self._parse_expect(self.expect, "/expect")

    @cached_property
    def step_expectations(self) -> tuple[Expectation | None, ...]:
        return tuple(
            self._parse_expect(step.expect, f"/steps/{index}/expect")
            for index, step in enumerate(self.steps)
        )

    def _parse_expect(self, expect: Json, pointer: str) -> Expectation | None:
        return None if expect is None else parse_expectation(expect, self.neutral_tools, pointer)

    @property
    def has_expectations(self) -> bool:
        return self.expect is not None or any(step.expect is not None for step in self.steps)

    @property
    def rubrics(self) -> list[Rubric]:
        """Every rubric of the steps and of `expect`. A lane needs at most one verdict for each."""
        return [
            criteria.rubric
            for expectation in (*self.step_expectations, self.expectation)
            for criteria in iter_criteria(expectation)
            if criteria.rubric
        ]

    @property
    def needs_final_state(self) -> bool:
        return any(criteria.state for criteria in iter_criteria(self.expectation))

    def needs_step_state(self, step_index: int) -> bool:
        """Return whether the `expect` of that step reads the state at the step's end."""
        return any(criteria.state for criteria in iter_criteria(self.step_expectations[step_index]))

    @property
    def opening_prompt(self) -> str | None:
        return self.steps[0].prompt if self.steps else self.prompt

    @property
    def has_pending_tool_imports(self) -> bool:
        if self.environment and self.needs_tool_import(self.environment):
            return True
        return any(map(self.needs_tool_import, self.mcp))

    @property
    def initial_messages(self) -> tuple[Message, ...]:
        """The message history, followed by `opening_prompt` as a user message."""
        prompt = self.opening_prompt
        prompt_messages = (UserMessage((Text(prompt),)),) if prompt else ()
        return self._history[1] + prompt_messages

    def resolve_controls(self, column: Column) -> Controls:
        overridden = column.model_fields_set & Controls.model_fields.keys()
        if not overridden:
            return self
        return self.model_copy(update={name: getattr(column, name) for name in overridden})

    def needs_tool_import(self, source: McpSource | EnvironmentSettings) -> bool:
        defined = {tool.name for tool in self.neutral_tools}
        return source.tools is None or not defined.issuperset(source.tools)

    def build_request(self, column: Column, remote_mcp: tuple[RemoteMcp, ...] = ()) -> Request:
        """Build the first request of `column`. `remote_mcp` holds its resolved MCP servers."""
        controls = self.resolve_controls(column)
        output = controls.response_format
        return Request(
            model=column.model.partition("/")[2],
            messages=self.initial_messages,
            system="\n\n".join(filter(None, (controls.system, self._history[0]))),
            tools=self.neutral_tools,
            tool_choice=importers.parse_tool_choice(controls.tool_choice),
            parallel=controls.parallel,
            strict=controls.strict,
            inline_refs=controls.inline_refs,
            stream=controls.stream,
            reasoning_effort=controls.reasoning_effort,
            max_tokens=controls.max_tokens,
            temperature=controls.temperature,
            top_p=controls.top_p,
            seed=controls.seed,
            stop=tuple(controls.stop),
            response_format=(
                ResponseFormat(output.json_schema, output.name, output.strict) if output else None
            ),
            features=controls.features.to_features(remote_mcp),
            has_cache_marks=self._last_cache_mark_index is not None,
            raw=controls.raw,
        )

    @classmethod
    def from_request(cls, request: Request, model: str) -> "Spec":
        """Build a single-column spec for `model` from an already parsed `request`."""
        serialized = importers.serialize_request(request)
        # Raw fields belong to one provider's API, so columns that are added later omit them.
        overrides = {"raw": serialized.pop("raw")} if request.raw else {}
        spec = cls.model_validate(serialized | {"models": [{"model": model} | overrides]})
        history = request.messages[:-1] if "prompt" in serialized else request.messages
        # Populate the cached properties, to avoid parsing the tools and history again.
        vars(spec).update(
            neutral_tools=request.tools, _history=("", history), _last_cache_mark_index=None
        )
        return spec

    def to_json(self) -> JsonObject:
        """Return the explicitly set fields for `parse_spec`, with tools and history normalized."""
        serialized: JsonObject = _dump_set_fields(self)
        serialized["tools"] = importers.serialize_tools(self.neutral_tools)
        if self.messages:
            serialized["messages"] = messages = _serialize_history(*self._history)
            # One mark is retained, so that the stored spec gives the same notice.
            if messages and (index := self._last_cache_mark_index) is not None:
                prefix = _serialize_history(*importers.parse_messages(self.messages[: index + 1]))
                marked = max(len(prefix) - 1, 0)
                messages[marked] = messages[marked] | {"cache_control": {"type": "ephemeral"}}
        return serialized

    def replace_fields(self, **fields: Json) -> "Spec":
        spec = parse_spec(self.to_json() | fields)
        if "tools" in fields:
            spec.check_expectation()
        return spec

    def check_expectation(self) -> None:
        """Reject an `expect` that no conversation can meet, or that cannot be evaluated.

        `parse_spec` omits this check, so that a stored spec always loads.
        """
        if self.has_pending_tool_imports or not self.has_expectations:
            return
        if len(rubrics := self.rubrics) > MAX_RUBRICS:
            pointer = rubrics[MAX_RUBRICS].pointer
            cause = f"{len(rubrics)} rubrics exceed the limit of {MAX_RUBRICS}"
            raise BadInput(f"{pointer}: {cause}.", pointer=pointer)
        checker = ExpectationChecker(
            {tool.name: tool.parameters for tool in self.neutral_tools},
            has_environment=self.environment is not None,
            has_judge=self.judge is not None,
        )
        checker.check_expectations(self.expect, [step.expect for step in self.steps])


def _serialize_history(system: str, history: tuple[Message, ...]) -> list[JsonObject]:
    system_messages = [{"role": "system", "content": system}] if system else []
    return [*system_messages, *importers.serialize_messages(history)]


def _dump_set_fields(value: Json) -> Json:
    if isinstance(value, Fragment):
        return value
    # pydantic's `model_dump` rejects a lone surrogate in a key of the user's JSON.
    if isinstance(value, BaseModel):
        names = (name for name in type(value).model_fields if name in value.model_fields_set)
        return {name: _dump_set_fields(getattr(value, name)) for name in names}
    if isinstance(value, list):
        return [_dump_set_fields(item) for item in value]
    if isinstance(value, dict):
        return {key: _dump_set_fields(item) for key, item in value.items()}
    return value


def convert_validation_error(error: ValidationError) -> BadInput:
    """Convert the first error in `error` to a BadInput with its JSON pointer."""
    first = error.errors(include_url=False)[0]
    pointer = json_pointer.join_keys(first["loc"])
    match first["type"]:
        case "extra_forbidden":
            cause = "unknown field"
        case "model_type":
            cause = "expected an object"
        case _:
            cause = first["msg"].removeprefix("Value error, ").rstrip(".")
    return BadInput(f"{pointer or 'The spec'}: {cause}.", pointer=pointer)


def parse_spec(value: Json) -> Spec:
    """Validate a spec without resolving connections. `models` and `prompt` are optional."""
    try:
        spec = Spec.model_validate(value)
    except ValidationError as error:
        raise convert_validation_error(error) from None
    except UnicodeEncodeError as error:
        # pydantic cannot encode a validator's error message that contains a lone surrogate.
        raise BadInput(error.object) from None
    lane_count = len(spec.models) * spec.repeats
    if lane_count > MAX_LANES:
        raise BadInput(
            f"{lane_count:,} lanes (`models` × `repeats`) exceed the limit of {MAX_LANES:,}.",
            pointer="/repeats",
        )
    for field in ("prompt", "simulated_user") if spec.steps else ():
        if getattr(spec, field):
            cause = f"set either `steps` or `{field}`, not both"
            raise BadInput(f"/{field}: {cause}.", pointer=f"/{field}")
    names = {tool.name for tool in spec.neutral_tools}
    _ = spec.initial_messages
    # Skip these checks while tools remain to be imported from an MCP server.
    if not spec.has_pending_tool_imports:
        for pointer, name in _iter_tool_references(spec):
            if name not in names:
                raise BadInput(f'{pointer}: unknown tool "{name}".', pointer=pointer)
        _ = spec.expectation, spec.step_expectations
    return spec


def _iter_tool_references(spec: Spec) -> Iterator[tuple[str, str]]:
    controls_by_pointer: dict[str, Controls] = {"/tool_choice": spec}
    controls_by_pointer |= {
        f"/models/{index}/tool_choice": column for index, column in enumerate(spec.models)
    }
    for pointer, controls in controls_by_pointer.items():
        choice = importers.parse_tool_choice(controls.tool_choice, pointer=pointer)
        yield from ((pointer, name) for name in (choice.name, *choice.allowed) if name)
    yield from (("/results", name) for name in spec.results)


def parse_spec_file(source: bytes, name: str) -> Spec:
    """Parse a spec file. Error messages include the file's `name` and the line number."""
    try:
        spec = parse_spec(documents.load_document(source))
        spec.check_expectation()
        return spec
    except BadInput as error:
        line = documents.locate_pointer(source, error.pointer)[0] if error.pointer else None
        location = name if error.line or not line else f"{name}, line {line}"
        raise BadInput(f"{location}: {error}") from None
