"""Fixed bounds on input. Limits that a site may want to change are in the policy."""

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

DOCUMENT_BYTES = 4 * MIB
"""A manifest, policy, instruction, script or verdict."""

RECORD_BYTES = 256 * MIB
"""A signed envelope, which lists every file of an episode."""

VERDICT_DEPTH = 32
TREE_ENTRIES = 100_000
TREE_DEPTH = 64
SERVICES = 32
PATH_BYTES = 1024
LISTING_BYTES = 32 * MIB
CONSOLE_BYTES = MIB
SCREEN_BYTES = 32 * MIB
HTTP_HEAD_BYTES = 64 * KIB
COMMAND_CHARS = 30_000
"""Of a command's arguments together. Windows allows little more."""
EVENT_TEXT_CHARS = 8000

MODEL_REQUEST_BYTES = 64 * MIB
MODEL_REPLY_BYTES = 128 * MIB
MODEL_CALLS_AT_ONCE = 8
"""Of one episode. Further calls wait their turn."""

EXCERPT_BYTES = 2 * KIB
"""How much of a failed command's last output goes into a message."""
