"""Creates, loads and revokes share links."""

import hashlib
import zlib
from dataclasses import dataclass, fields
from datetime import timedelta
from functools import cached_property

from django.contrib.auth.models import User
from django.utils import timezone

from workspace.common import json_text
from workspace.common.json_text import JsonObject
from workspace.comparison import compare_lanes
from workspace.runs.models import Run
from workspace.sharing import packing
from workspace.sharing.models import Link
from workspace.sharing.snapshots import build_run_export
from workspace.sharing.types import ShareLinkFields
from workspace.sharing.upgrading import upgrade_snapshot


@dataclass(frozen=True)
class ShareSnapshot:
    """The content of a share link. The template `shared/<kind>.html` renders `data`."""

    kind: str
    subject: str  # identifies the shared object, such as "run:<id>"
    title: str
    summary: str
    data: JsonObject

    @cached_property
    def serialized(self) -> bytes:
        document = {item.name: getattr(self, item.name) for item in fields(self)}
        return json_text.dump_bytes(packing.pack_document(document))

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.serialized).hexdigest()


def format_run_subject(run: Run) -> str:
    return f"run:{run.id}"


def build_run_snapshot(run: Run) -> ShareSnapshot:
    public = build_run_export(run)
    comparison = compare_lanes(public["lanes"], spec=public["spec"])
    data = {"run": public, "comparison": comparison}
    return ShareSnapshot(
        "run", format_run_subject(run), public["title"], comparison["finding"], data
    )


def publish_snapshot(
    owner: User, snapshot: ShareSnapshot, expires_in_days: int | None = None, run: Run | None = None
) -> Link:
    """Return a link to `snapshot`. Links are immutable, so changed content gets a new link."""
    now = timezone.now()
    Link.objects.filter(owner=owner, expires__lte=now).delete()
    identical = Link.objects.filter(owner=owner, subject=snapshot.subject, digest=snapshot.digest)
    if not expires_in_days and (link := identical.filter(expires=None).defer("snapshot").first()):
        return link
    return Link.objects.create(
        owner=owner,
        run=run,
        kind=snapshot.kind,
        subject=snapshot.subject,
        title=snapshot.title,
        digest=snapshot.digest,
        snapshot=zlib.compress(snapshot.serialized),
        expires=now + timedelta(expires_in_days) if expires_in_days else None,
    )


def load_snapshot(secret: str) -> ShareSnapshot | None:
    link = Link.objects.exclude_expired().filter(secret=secret, owner__is_active=True).first()
    if link is None:
        return None
    stored_fields = json_text.loads(zlib.decompress(link.snapshot).decode())
    if packing.CONTENT_KEY in stored_fields:  # version 0.1.0 did not pack snapshots
        stored_fields = packing.unpack_document(stored_fields)
    snapshot = ShareSnapshot(**upgrade_snapshot(stored_fields))
    # A stored snapshot's spec can hold the title from before the run was renamed.
    if snapshot.kind == "run" and snapshot.data["run"]["spec"].get("title"):
        snapshot.data["run"]["spec"] = snapshot.data["run"]["spec"] | {"title": snapshot.title}
    return snapshot


def list_links(owner: User, subject: str | None = None) -> list[Link]:
    links = Link.objects.exclude_expired().filter(owner=owner).defer("snapshot")
    return list(links if subject is None else links.filter(subject=subject))


def serialize_link(link: Link) -> ShareLinkFields:
    return {
        "id": link.id,
        "kind": link.kind,
        "title": link.title,
        "run": link.run_id,
        "created": link.created,
        "expires": link.expires,
    }


def revoke_links(owner: User, subject: str) -> None:
    Link.objects.filter(owner=owner, subject=subject).delete()
