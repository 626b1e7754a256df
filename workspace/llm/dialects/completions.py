"""The text completions API. The prompt is rendered locally from the model's chat template."""

from workspace.common.json_text import Json, JsonObject
from workspace.llm import templates, textformats
from workspace.llm.dialects import failures, listing
from workspace.llm.dialects.base import Dialect, EncodedRequest
from workspace.llm.dialects.decoding import FrameDecoder
from workspace.llm.dialects.encoding import build_bearer_header, omit_empty
from workspace.llm.dialects.json_access import as_objects, as_text
from workspace.llm.dialects.openai_chat.decode import STOP_REASONS, parse_usage
from workspace.llm.events import TextDelta
from workspace.llm.profile import Profile
from workspace.llm.types import Notice, Request, Usage

DEFAULT_MAX_TOKENS = 2048


def encode_request(request: Request, profile: Profile) -> EncodedRequest:
    notices: list[Notice] = []
    text_format = textformats.get(profile.text_format) if profile.text_format else None
    if profile.chat_template:
        prompt = templates.render_prompt(request, profile.chat_template, text_format, notices)
    else:
        prompt = templates.render_chatml_prompt(request, text_format, notices)
    if request.max_tokens is None:
        message = f"This API defaults to 16 tokens, so max_tokens was set to {DEFAULT_MAX_TOKENS}."
        notices.append(Notice("max-tokens-added", "/max_tokens", message))
    include_usage = request.stream and profile.wire.include_usage
    body = {"model": request.model, "prompt": prompt} | omit_empty(
        stream=request.stream,
        stream_options={"include_usage": True} if include_usage else None,
        max_tokens=request.max_tokens or DEFAULT_MAX_TOKENS,
        temperature=request.temperature,
        top_p=request.top_p,
        seed=request.seed,
        stop=list(request.stop),
        # The template emits the BOS token itself, and many formats' markers are special tokens.
        add_special_tokens=False if profile.chat_template else None,
        skip_special_tokens=False,
    )
    return EncodedRequest("/completions", body, notices=tuple(notices))


class CompletionsDecoder(FrameDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._usage: Json = None
        self._has_choice = False

    def handle_frame(self, frame: JsonObject) -> None:
        self._usage = frame.get("usage") or self._usage
        for choice in as_objects(frame.get("choices")):
            if choice.get("index"):
                message = "The provider sent several choices; only the first is shown."
                self.events.append(Notice("choices-dropped", "", message))
                continue
            self._has_choice = True
            if text := as_text(choice.get("text")):
                self.events.append(TextDelta(text))
            if reason := as_text(choice.get("finish_reason")):
                self.outcome = self.map_stop_reason(reason.lower(), STOP_REASONS)
        if "choices" not in frame and (frame.get("message") or frame.get("detail")):
            self.finish_reply(failures.parse_json_error(frame))

    def handle_done_marker(self) -> None:
        if self.outcome is None and self._has_choice:
            self.outcome = "end"
        self.finish_reply()

    def get_usage(self) -> Usage | None:
        return parse_usage(self._usage)


DIALECT = Dialect(
    encode=encode_request,
    create_decoder=lambda request, profile, content_type: CompletionsDecoder(),
    build_auth_headers=build_bearer_header,
    get_model_urls=listing.make_model_urls_getter("/models"),
    parse_model_page=listing.parse_openai_page,
)
