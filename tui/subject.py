"""What the operator's keys would act on, and which actions make sense for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from appliance import api


@dataclass(frozen=True)
class Subject:
    run: Path | None = None
    episode: api.EpisodeRow | None = None
    is_live: bool = False
    is_held: bool = False

    @classmethod
    def of(
        cls, overview: api.Overview, run: str | None, episode: api.EpisodeRow | None = None
    ) -> Self:
        if not run:
            return cls()
        live = overview.live.get(run)
        return cls(overview.runs_dir / run, episode, bool(live), bool(live and live.is_held))

    @property
    def name(self) -> str:
        return self.episode.id if self.episode else self.folder.name

    @property
    def folder(self) -> Path:
        assert self.run
        return self.run / self.episode.id if self.episode else self.run

    @property
    def actions(self) -> set[str]:
        if not self.run:
            return set()
        actions = {"release" if self.is_held else "hold"} if self.is_live else set()
        if not (episode := self.episode):
            return actions | ({"cancel"} if self.is_live else {"resume_run", "export"})
        if episode.live:
            return (
                actions
                | {"cancel"}
                | ({"resume"} if episode.live.is_paused else {"pause", "shell"})
            )
        if episode.id and episode.reward is None and not episode.is_replaced:
            actions.add("retry")
        return actions | ({"regrade", "shell"} if episode.has_snapshot else set())
