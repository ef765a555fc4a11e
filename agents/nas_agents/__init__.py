"""Search agents. They see an environment only through its API."""

from typing import TYPE_CHECKING, Any

from nas_agents.base import Agent
from nas_gym import ArgumentError, checks, names

if TYPE_CHECKING:
    from nas_agents.policy_agent import PolicyAgent

__all__ = ["AGENTS", "Agent", "PolicyAgent", "make_agent"]

_AGENTS = {
    "random": "nas_agents.random_search:RandomSearch",
    "reinforce": "nas_agents.reinforce:Reinforce",
    "pqt": "nas_agents.pqt:PQT",
    "evolution": "nas_agents.evolution:Evolution",
    "evo-nas": "nas_agents.evo_nas:EvoNAS",
    "ppo": "nas_agents.ppo:PPO",
    "local": "nas_agents.local_search:LocalSearch",
    "bayes": "nas_agents.bayes:Bayes",
    "bananas": "nas_agents.bananas:Bananas",
    "nsga2": "nas_agents.nsga2:NSGA2",
    "asha": "nas_agents.asha:ASHA",
    "meta-rl": "nas_agents.meta_rl:MetaRL",
    "meta-editor": "nas_agents.meta_editor:MetaEditor",
    "climb": "nas_agents.climb:Climb",
    "ucb": "nas_agents.ucb:UCB",
    "portfolio": "nas_agents.portfolio:Portfolio",
    "learned": "nas_agents.learned:Learned",
}
AGENTS = tuple(_AGENTS)


def __getattr__(name: str) -> Any:
    """`PolicyAgent` loads on first use, since it needs Numba."""
    if name != "PolicyAgent":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return names.load("agent", "nas_agents.policy_agent:PolicyAgent")


def check_name(name: str, others: tuple[str, ...] = ()) -> None:
    """Refuse a name that is no built-in agent's, none of `others`, and not one to import."""
    known = (*AGENTS, *others)
    if name not in known and ":" not in name:
        raise ArgumentError(
            f"agent must be one of {', '.join(known)}, or my_module:MyAgent, not {name!r}"
        )


def agent_class(name: str) -> type[Agent]:
    check_name(name)
    found = names.load("agent", _AGENTS.get(name, name))
    if not (isinstance(found, type) and issubclass(found, Agent)):
        raise ArgumentError(
            f"{name} must be a subclass of nas_agents.Agent, with a method search(env, seed)"
        )
    return found


def import_name(agent: Agent) -> tuple[str | None, dict[str, Any]]:
    """Return the arguments with which `make_agent` rebuilds the agent, or None if it cannot."""
    cls = type(agent)
    name = names.import_name(cls)
    simple = all(map(checks.simple, agent._given.values()))
    if not simple or "<locals>" in name or cls.__init__ is not Agent.__init__:
        return None, {}
    return {path: short for short, path in _AGENTS.items()}.get(name, name), dict(agent._given)


def make_agent(name: str, /, **settings: Any) -> Agent:
    """Return the built-in agent of that name, or your own.

        make_agent("evolution", population=50)

    Args:
        name: One of `AGENTS`, or "my_module:MyAgent".
        **settings: The agent's settings that are to differ from its defaults.
    """
    return agent_class(name)(**settings)
