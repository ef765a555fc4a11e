"""A search whose trials are run by the caller, who tells it their outcomes."""

from nas_gym.episodes.batch import Episodes
from nas_gym.episodes.evaluator import TaskEvaluator
from nas_gym.episodes.rewards import Rewards
from nas_gym.search.search import Search
from nas_gym.space import Space
from nas_gym.task import TrainedTask


class ScoredOutside(TrainedTask):
    """A space, and no way to score it."""

    name = "ask and tell"

    def __init__(self, space: Space, minimise: bool = False) -> None:
        self.space = space
        self.minimise = minimise


def outside_search(episodes: Episodes, agent: str, seed: int) -> tuple[Search, Rewards]:
    """Return a search with a cache and no budget, under the goal and rewards of those episodes."""
    task, goal = episodes.task, episodes.setup.goal
    evaluator = TaskEvaluator(ScoredOutside(episodes.setup.space, task.minimise), 1, goal)
    evaluator.seed({0: seed})
    search = Search(evaluator, episodes.protocol)
    search.set_cache()
    search.set_record(name=agent)
    search.gives_up = False
    return search, Rewards(task, goal, episodes.setup.reward, evaluator.out)
