"""`holacache audit`: check an export of the ledger, and manage the signing key."""

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from holacache import home
from holacache.cli.options import AsJson
from holacache.errors import SetupError

if TYPE_CHECKING:
    from holacache.audit.checkpoints import Checkpoint

app = typer.Typer(help="Check an export of the ledger, and manage the key that signs it.", no_args_is_help=True)

# A choice: ample for a file of keys or a checkpoint, yet a whole export is never read into memory.
_TAIL_BYTES = 1024 * 1024
_HEX_KEY = r"\b[0-9a-fA-F]{64}\b"
_PEM_BLOCK = r"-----BEGIN PUBLIC KEY-----[\w\s+/=]+-----END PUBLIC KEY-----"


@app.command()
def verify(
    file: Annotated[Path, typer.Argument(help="A ledger, or the zip or folder of the evidence or of an export.")],
    public_key: Annotated[Path | None, typer.Option(help="A file of the keys to trust: as served, PEM or hex.")] = None,
    checkpoint: Annotated[Path | None, typer.Option(help="An earlier export or evidence, or its last line.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check an export, with no server. The exit status is 0 if it is whole, and otherwise 1."""
    from holacache.audit.downloads import verify_download
    from holacache.audit.verify import VerificationError

    trusted = None
    earlier = None
    try:
        if public_key:
            trusted = _keys_in(public_key)
        if checkpoint:
            earlier = _checkpoint_in(checkpoint)
        verified = verify_download(file, trusted, earlier)
    except OSError as error:
        raise SetupError(f"Cannot read {error.filename or file} ({error.strerror or error}).") from None
    except VerificationError as broken:
        if as_json:
            typer.echo(json.dumps({"whole": False, "detail": str(broken)}))
        else:
            typer.echo(f"NOT WHOLE. {broken}")
        raise typer.Exit(1) from None
    end = verified.checkpoint
    if as_json:
        fields = {name: getattr(end, name) for name in ("tenant", "seq", "hash", "time", "public_key")}
        files = {"checked_files": verified.checked_files, "unchecked_files": verified.unchecked_files}
        typer.echo(json.dumps({"whole": True, **fields, "key_was_given": bool(trusted), **files}))
        return
    _print_whole(end, earlier, key_was_given=bool(trusted))
    if verified.checked_files:
        typer.echo(f"These files are as they were signed: {json.dumps(verified.checked_files)}")
    if verified.unchecked_files:
        typer.echo(f"Not checked, since they are not signed or not here: {json.dumps(verified.unchecked_files)}")


def _print_whole(end: "Checkpoint", earlier: "Checkpoint | None", key_was_given: bool) -> None:
    """Say that the export is whole, and how far that can be trusted."""
    # Quoted as JSON, because this text comes from the file, and a terminal would obey its escapes.
    typer.echo(f"Whole: {end.seq:,} entries of the tenant {json.dumps(end.tenant)}, signed at {json.dumps(end.time)}.")
    if key_was_given:
        typer.echo(f"The key {end.public_key} is one that you gave.")
    else:
        typer.echo(f"Trusted the key in the file itself: {end.public_key}")
        typer.echo("Anyone could have signed with a key of their own. Give --public-key to rule that out.")
    if earlier:
        typer.echo(f"It extends the earlier checkpoint, at entry {earlier.seq:,}.")


@app.command()
def keys(as_json: AsJson = False) -> None:
    """Print this server's public keys, the one in use first."""
    from holacache.audit.keyring import load_keyring
    from holacache.settings import SECRET_KEY

    public_keys = load_keyring(SECRET_KEY).public_keys()
    if as_json:
        typer.echo(json.dumps(public_keys))
    else:
        typer.echo("\n".join(public_keys))


@app.command()
def rotate_key() -> None:
    """Sign with a new key from now on. Old exports still verify, and the old public keys are still served."""
    from holacache.audit.keyring import FILE_NAME, VARIABLE, load_keyring
    from holacache.settings import SECRET_KEY

    keyring = load_keyring(SECRET_KEY).rotated()
    secrets_are_in_environment = os.environ.get(VARIABLE) or os.environ.get("HOLACACHE_SECRET_KEY")
    if secrets_are_in_environment:
        typer.echo(f"# Nothing has changed yet. Give this secret to every web process.\n{VARIABLE}={keyring.text()}")
        return
    draft = home.prepared() / f"{FILE_NAME}.draft"
    draft.write_text(keyring.text())
    draft.replace(draft.with_name(FILE_NAME))
    typer.echo(f"Exports are now signed by {keyring.public_keys()[0]}. Take a new backup.")


def _keys_in(path: Path) -> set[str]:
    """Every Ed25519 public key in a file, whether in hex or PEM, as hex."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    text = _tail(path).decode(errors="replace")
    if re.search(r'"type":\s*"checkpoint"', text):
        # Its hashes would pass for keys.
        raise SetupError(f"{path} is an export, not a file of keys. Give it as --checkpoint.")
    found = {key.lower() for key in re.findall(_HEX_KEY, text)}
    for block in re.findall(_PEM_BLOCK, text):
        try:
            key = load_pem_public_key(block.encode())
        except (ValueError, UnsupportedAlgorithm):
            raise SetupError(f"{path} holds a PEM block that is damaged.") from None
        if isinstance(key, Ed25519PublicKey):
            found.add(key.public_bytes_raw().hex())
    if not found:
        raise SetupError(f"{path} holds no Ed25519 public key. Save what /api/v1/audit/keys gives, in UTF-8.")
    return found


def _checkpoint_in(path: Path) -> "Checkpoint":
    """The checkpoint with which a file ends, or the ledger in a zip or folder."""
    from holacache.audit.downloads import LEDGER, is_container, opened
    from holacache.audit.verify import VerificationError, lines_in, read_checkpoint

    try:
        if is_container(path):
            with opened(path) as folder, (folder / LEDGER).open("rb") as ledger:
                text = b""
                for line in lines_in(ledger):
                    if line.strip():
                        text = line
        else:
            text = _tail(path)
        # A checkpoint holds no other object, so it starts at the last opening brace.
        return read_checkpoint(text[text.rfind(b"{") :])
    except VerificationError as broken:
        raise SetupError(f"{path} does not end with a good checkpoint. {broken}") from None


def _tail(path: Path) -> bytes:
    """The end of a file, or the start of a pipe."""
    with path.open("rb") as file:
        if file.seekable():
            file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return file.read(_TAIL_BYTES)
