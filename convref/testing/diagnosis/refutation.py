"""Evidence: the calls for and against one fault, and the attempt to refute its conditions."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

from ..cases.case import WIDE_DATA, Case
from ..cases.classes import seeded_choice
from ..cases.generated import MOST_TERMS
from ..running.outcome import Outcome
from .conditions import Condition, Table, find_conditions
from .trials import Trials, symptoms
from .variations import mutation

ROUNDS, DRAWS = 10, 500  # of mutations, in each round
CHALLENGES = 24  # calls that break one condition, in each round
OTHER_CALLS = 30  # that break none, to show whether the conditions are enough
MOST_PASSES = 600  # of the run's own, which say less than near misses do
# On other data, such as zeros or a constant, wrong code often passes.
TELLING_DATA = ("integers", *WIDE_DATA, "reals")


class Evidence:
    """What the trials say of the fault that shows in `smallest`, with any of these symptoms.

    `is_new` leaves out the failures that another fault explains.
    """

    def __init__(
        self,
        trials: Trials,
        smallest: Outcome,
        wanted: Collection[str],
        is_new: Callable[[Outcome], bool] = lambda _: True,
    ) -> None:
        self._trials, self._smallest, self._wanted = trials, smallest, frozenset(wanted)
        self._is_new = is_new
        self._choose = seeded_choice(0)

    @property
    def failing(self) -> list[Case]:
        """Every case that has shown the fault."""
        return [
            each.check.case
            for each in self._comparable()
            if symptoms(each) & self._wanted and self._is_new(each)
        ]

    @property
    def passing(self) -> list[Case]:
        """The near misses, and some other cases that passed."""
        return self._passing(near=True) + self._passing(near=False)[:MOST_PASSES]

    def precision(self, conditions: Sequence[Condition]) -> float:
        """Return the share that fail, of the cases that meet some conditions."""
        failures, passes = (
            Table(each).meets(*conditions).sum() for each in (self.failing, self.passing)
        )
        return float(failures / max(failures + passes, 1))

    def beyond_doubt(self, conditions: Sequence[Condition]) -> list[Condition]:
        """Keep what can be said of a fault that also needs something for which there are no words.

        That may blur any number, and may make a near miss pass by itself.
        """
        near = Table(self._passing(near=True))
        return [
            each
            for each in conditions
            if each.test is None or (each.test, each.number) == (">", 1)
            if (near.meets(*set(conditions) - {each}) & ~near.meets(each)).sum() >= CHALLENGES / 2
        ]

    def settle(self, tests: Sequence[str], seed: Case | None = None) -> list[Condition]:
        """Find conditions and try to refute them, until a round of fresh calls changes nothing.

        The arguments are those of `find_conditions`. If the rounds or the budget run out, only
        the conditions that have stood a whole round are left.
        """
        stood: list[Condition] = []
        for turn in range(ROUNDS):
            conditions = find_conditions(self.failing, self.passing, tests, seed)
            if turn and conditions == stood:
                break
            if turn == ROUNDS - 1 or not self._challenge(conditions):
                failing = Table([seed] if seed else self.failing)
                return [c for c in conditions if c in stood and failing.meets(c).all()]
            stood = conditions
        return stood

    def _challenge(self, conditions: Sequence[Condition]) -> bool:
        """Run mutations of failing cases, above all those that break one condition."""
        choose, check = self._choose, self._smallest.check
        limit = min(max(16 * check.case.work, 2_000), max(2 * check.case.work, MOST_TERMS))
        failing = [case for case in self.failing if all(each.holds(case) for each in conditions)]
        parents = [case for case in failing if case.work <= limit] or [check.case]
        # A threshold is likeliest to give way next to the case that comes closest to it.
        closest = [
            parents[int(abs(Table(parents).column(each.name) - each.number).argmin())]
            for each in conditions
            if each.test in (">", "<")
        ]
        donors = [each.case for each in self._trials.outcomes if each.label != "varied"]
        calls: Counter[Condition | None] = Counter()
        for _ in range(DRAWS):
            parent = choose(choose([parents, parents, [check.case, *closest]]))
            case = self._trials.vary(parent, mutation(choose, parent, donors))
            if case is None or case.work > limit:
                continue
            broken = [each for each in conditions if not each.holds(case)]
            target = min(broken, key=calls.__getitem__, default=None)
            # A call that meets the conditions would only crash or hang once more.
            quota = CHALLENGES if target else 0 if self._smallest.cost else OTHER_CALLS
            if calls[target] < quota * (1 if len(broken) > 1 else 2):
                calls[target] += 1
                trial = self._trials.attempt(case, check.rule)
                if target and trial.faults and trial.cost:
                    break
            if self._trials.is_spent:
                return False
        return True

    def _passing(self, *, near: bool) -> list[Case]:
        data = (*TELLING_DATA, self._smallest.check.case.data)
        checks = [each.check for each in self._comparable() if each.passed]
        return [
            each.case
            for each in checks
            if each.case.data in data and (each.label == "varied") == near
        ]

    def _comparable(self) -> list[Outcome]:
        rule = self._smallest.check.rule
        return [each for each in self._trials.outcomes.values() if each.check.rule == rule]
