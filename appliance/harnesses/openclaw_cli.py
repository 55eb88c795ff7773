"""OpenClaw, as one embedded turn with no gateway of its own."""

import json

from appliance.harnesses.base import FOLDER, Brief, ModelAccess
from appliance.harnesses.program import (
    MCP_START_SEC,
    PATIENCE_SEC,
    PROMPT,
    SKILLS,
    Launch,
    Program,
    flag,
    mcp_address,
)
from appliance.network.dialects.base import present
from appliance.records.dialogue import Json
from guest_agent.wire import BUNDLE

_APIS = {
    "openai-responses": "openai-responses",
    "openai-chat-completions": "openai-completions",
    "anthropic": "anthropic-messages",
}
_CONFIG = "openclaw.json"


class OpenclawCli(Program):
    name = "openclaw-cli"
    dialects = tuple(_APIS)
    least_memory_mb = 2048
    efforts = ("off", "minimal", "low", "medium", "high", "xhigh", "max")

    def launch(self, task: Brief, model: ModelAccess) -> Launch:
        config = {
            "models": {"providers": {"ale": _provider(model)}},
            "tools": {
                "fs": {"workspaceOnly": False},
                "deny": [] if model.has_web else ["group:web"],
            },
            "skills": {"load": {"extraDirs": [SKILLS]}},
            "mcp": {
                "servers": {
                    server.name: mcp_address(server)
                    | present(transport=server.url and server.transport)
                    | {"connectionTimeoutMs": 1000 * MCP_START_SEC}
                    for server in task.mcp_servers
                }
            },
        }
        argv = [
            *(f"{BUNDLE}/bin/node", f"{BUNDLE}/node_modules/openclaw/openclaw.mjs"),
            *("agent", "exec", "--json", "--config", f"{FOLDER}/{_CONFIG}", "--timeout", "0"),
            *("--message-file", PROMPT, "--model", f"ale/{model.name}"),
            *flag("--thinking", model.effort),
        ]
        env = {"OPENCLAW_STATE_DIR": FOLDER, "OPENCLAW_NO_RESPAWN": "1"}
        env["NODE_DISABLE_COMPILE_CACHE"] = "1"  # it would be written, and never read
        return Launch(argv, env, {_CONFIG: json.dumps(config)})


def _provider(model: ModelAccess) -> Json:
    thinks = model.effort not in (None, "off")
    served = present(
        id=model.name,
        name=model.name,
        input=["text", "image"],
        contextWindow=model.context_tokens,
        reasoning=thinks,
        compat=thinks
        and {"supportsReasoningEffort": True, "supportedReasoningEfforts": [model.effort]},
    )
    return {
        "api": _APIS[model.dialect],
        "baseUrl": model.url if model.dialect == "anthropic" else f"{model.url}/v1",
        "apiKey": model.token,
        "timeoutSeconds": PATIENCE_SEC,
        "models": [served],
    }
