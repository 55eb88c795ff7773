"""OpenAI's Codex CLI."""

import tomli_w

from appliance.harnesses.base import FOLDER, Brief, ModelAccess
from appliance.harnesses.program import (
    MCP_START_SEC,
    PATIENCE_SEC,
    TOKEN_VARIABLE,
    Launch,
    Program,
    mcp_address,
)
from appliance.network.dialects.base import present
from guest_agent.wire import BUNDLE


class CodexCli(Program):
    name = "codex-cli"
    dialects = ("openai-responses",)
    mcp_transports = ("stdio", "streamable-http")
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

    def launch(self, task: Brief, model: ModelAccess) -> Launch:
        provider = {
            "name": "ale",
            "base_url": f"{model.url}/v1",
            "env_key": TOKEN_VARIABLE,
            "wire_api": "responses",
            "stream_idle_timeout_ms": 1000 * PATIENCE_SEC,
        }
        config = {
            "model": model.name,
            "model_provider": "ale",
            "model_providers": {"ale": provider},
            "web_search": "live" if model.has_web else "disabled",
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "features": {"plugins": False},
            "mcp_servers": {
                server.name: mcp_address(server, "http_headers")
                | {"required": True, "startup_timeout_sec": MCP_START_SEC}
                for server in task.mcp_servers
            },
            **present(
                model_reasoning_effort=model.effort, model_context_window=model.context_tokens
            ),
        }
        argv = [f"{BUNDLE}/bin/codex", "exec", "--json", "--skip-git-repo-check"]
        argv += ["--dangerously-bypass-approvals-and-sandbox", "-"]
        files = {"config.toml": tomli_w.dumps(config)}
        return Launch(argv, {"CODEX_HOME": FOLDER}, files, task.instruction)
