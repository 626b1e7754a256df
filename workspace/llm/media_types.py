"""Media types of attached files, and their filename extensions."""

import base64
import mimetypes

from workspace.common.errors import BadInput
from workspace.llm.types import File

PDF = "application/pdf"
# The formats that Bedrock's Converse API identifies by extension.
MEDIA_TYPES_BY_EXTENSION = {
    "pdf": PDF,
    "txt": "text/plain",
    "md": "text/markdown",
    "csv": "text/csv",
    "html": "text/html",
    "doc": "application/msword",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "xls": "application/vnd.ms-excel",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
EXTENSIONS_BY_MEDIA_TYPE = {value: key for key, value in MEDIA_TYPES_BY_EXTENSION.items()}


def is_data_url(url: str) -> bool:
    return url[:5].lower() == "data:"


def guess_media_type(filename: str) -> str:
    """Return the media type for the extension of `filename`. The default is PDF."""
    extension = filename.rpartition(".")[2].lower()
    return MEDIA_TYPES_BY_EXTENSION.get(extension) or mimetypes.types_map.get(f".{extension}", PDF)


def get_media_type(file: File) -> str:
    """Return the media type in the data: URL of `file`. A remote file is a PDF."""
    if not is_data_url(file.url):
        return PDF
    return file.url[5 : file.url.find(",")].partition(";")[0].lower()


def get_filename(file: File) -> str:
    """Return the name of `file`, or a default for APIs that require one."""
    return file.name or f"document.{EXTENSIONS_BY_MEDIA_TYPE.get(get_media_type(file), 'bin')}"


def decode_text(data: str) -> str:
    """Return the UTF-8 text in the base64 `data` of a file. Raise BadInput if it is malformed."""
    try:
        return base64.b64decode(data).decode()
    except ValueError:
        raise BadInput(
            "A text/plain file must be base64-encoded UTF-8.", pointer="/messages"
        ) from None
