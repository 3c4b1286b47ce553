"""The Gibbs chains that persistent CD and parallel tempering keep between steps."""

from ..backend import Array, Noise, Workspace
from ..core.divergence import Phases, run_phases
from ..core.machine import Machine
from ..core.tempering import tempered_step
from .settings import Settings


class Chains:
    """One chain for each place in a batch, with a state at each temperature."""

    def __init__(self, machine: Machine, settings: Settings) -> None:
        self._machine, self._settings, self._backend = machine, settings, machine.backend
        self._scratch = Workspace(self._backend)
        # Orientations with parameters of their own have a distribution of their own, so chains of their own.
        self._sets = machine.parameters.layout.hidden_bias[0]
        self.states = self._backend.zeros(
            self._sets * settings.batch_size, settings.n_temperatures * machine.n_units
        )
        self._swaps = self._backend.zeros(1)

    def run_phases(self, data: Array, s: Array | None, noise: Noise, data_hidden: Array | None) -> Phases:
        """Move the batch's chains on, and take its negative phase from them."""
        machine, backend, settings, n = self._machine, self._backend, self._settings, data.shape[0]
        slots = backend.xp.arange(n, device=backend.device)
        if self._sets > 1 and s is not None:
            slots += s * settings.batch_size
        states = backend.take(self.states, slots, 0, self._scratch("states", n, self.states.shape[1]))
        if settings.n_temperatures == 1:
            phases = run_phases(
                machine, data, s, noise, settings.cd_steps, data_hidden=data_hidden, chains=states
            )
            self.states[slots] = phases.fantasy
            return phases

        ladders = states.reshape(n, settings.n_temperatures, -1)
        for _ in range(settings.cd_steps):
            self._swaps += tempered_step(machine, ladders, s, noise)
        self.states[slots] = states
        coldest = self._scratch("coldest", *data.shape)
        coldest[...] = ladders[:, 0]
        return run_phases(machine, data, s, noise, 0, data_hidden=data_hidden, chains=coldest)

    def take_swap_rate(self, n_rows: int) -> float:
        """The share of swaps accepted over the last ``n_rows`` images. The count starts again."""
        offered = n_rows * self._settings.cd_steps * (self._settings.n_temperatures - 1)
        rate = float(self._swaps[0]) / offered
        self._swaps[...] = 0
        return rate
