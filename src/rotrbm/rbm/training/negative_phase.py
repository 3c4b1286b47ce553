"""The three ways to sample the model's side of a gradient."""

from ...backend import Array, Noise, Workspace
from ..divergence import Phases, negative_phase_from_chains, negative_phase_from_data
from ..machine import Machine
from ..tempering import tempered_step
from .hyperparameters import Hyperparameters


class ContrastiveDivergence:
    """CD-k: chains that start at the data."""

    def __init__(self, machine: Machine, settings: Hyperparameters) -> None:
        self._machine, self._settings, self._backend = machine, settings, machine.backend
        #: What carries over from one step to the next.
        self.state: dict[str, Array] = {}

    def run(self, phases: Phases, noise: Noise) -> Array:
        """Fill in the model's side of ``phases``, and return the batch's squared reconstruction error."""
        return negative_phase_from_data(self._machine, phases, noise, self._settings.cd_steps)

    def end_epoch(self, n_rows: int) -> dict[str, float]:
        """What to record of an epoch of ``n_rows`` images."""
        return {}


class PersistentChains(ContrastiveDivergence):
    """One chain for each place in a batch, which goes on from step to step."""

    def __init__(self, machine: Machine, settings: Hyperparameters) -> None:
        super().__init__(machine, settings)
        self._scratch = Workspace(self._backend)
        # Orientations with parameters of their own have a distribution of their own, so chains of their own.
        self._sets = machine.parameters.layout.hidden_bias[0]
        shape = self._sets * settings.batch_size, settings.n_temperatures * machine.n_units
        self.state["chains"] = self._chains = self._backend.zeros(*shape)

    def run(self, phases: Phases, noise: Noise) -> Array:
        slots, states = self._chains_of(phases)
        error = negative_phase_from_chains(self._machine, phases, states, noise, self._settings.cd_steps)
        self._chains[slots] = phases.fantasy
        return error

    def _chains_of(self, phases: Phases) -> tuple[Array, Array]:
        backend, n = self._backend, phases.data.shape[0]
        slots = backend.xp.arange(n, device=backend.device)
        if self._sets > 1 and phases.s is not None:
            slots += phases.s * self._settings.batch_size
        return slots, backend.take(self._chains, slots, 0, self._scratch("states", n, self._chains.shape[1]))


class ParallelTempering(PersistentChains):
    """Persistent chains with a state at each temperature."""

    _swaps: Array = 0

    def run(self, phases: Phases, noise: Noise) -> Array:
        slots, states = self._chains_of(phases)
        ladders = states.reshape(len(slots), self._settings.n_temperatures, -1)
        for _ in range(self._settings.cd_steps):
            self._swaps = self._swaps + tempered_step(self._machine, ladders, phases.s, noise)
        self._chains[slots] = states
        return negative_phase_from_chains(self._machine, phases, ladders[:, 0], noise, 0)

    def end_epoch(self, n_rows: int) -> dict[str, float]:
        accepted, self._swaps = float(self._swaps[0]), 0
        offered = n_rows * self._settings.cd_steps * (self._settings.n_temperatures - 1)
        return {"swap_rate": accepted / offered}


def choose_negative_phase(machine: Machine, settings: Hyperparameters) -> ContrastiveDivergence:
    if settings.n_temperatures > 1:
        return ParallelTempering(machine, settings)
    return (PersistentChains if settings.persistent else ContrastiveDivergence)(machine, settings)
