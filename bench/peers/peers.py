"""JAX, PyTorch or CuPy (the argument says which) on the benchmark's work. Speaks the protocol of ../peer.go."""
import math
import os
import statistics
import sys
import time

import numpy as np

CONVERGED = 1e-60
SCALE = 0.5


def noise(seed, n):
    """The same numbers as noise in workload.go."""
    h = (np.arange(n, dtype=np.uint32) + np.uint32(seed * 0x1000193)) * np.uint32(2654435761)
    h = (h ^ h >> np.uint32(15)) * np.uint32(2246822519)
    return (h >> np.uint32(8)).astype(np.float32) / np.float32(1 << 24)


def kinds(steps):
    return (4 * noise(3, steps)).astype(int).tolist()


def source_term(w):
    return noise(1, w * w).astype(np.float64).reshape(w, w)


def median(reps, work, finish=lambda: None):
    samples = []
    for _ in range(reps + 2):
        start = time.perf_counter()
        work()
        finish()
        samples.append(time.perf_counter() - start)
    return 1e6 * statistics.median(samples[2:])


def solver_round(pad, x, r, p, rr):
    edged = pad(p)
    q = 4 * p - edged[1:-1, :-2] - edged[1:-1, 2:] - edged[:-2, 1:-1] - edged[2:, 1:-1]
    alpha = rr / (p * q).sum()
    r = r - alpha * q
    rr_new = (r * r).sum()
    return x + alpha * p, r, r + (rr_new / rr) * p, rr_new


def jax_works():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    jax.devices("gpu")

    @jax.jit
    def solve(b, rounds):
        def going(loop):
            return (loop[0] > 0) & (loop[1][3] > CONVERGED)

        def body(loop):
            return loop[0] - 1, solver_round(lambda p: jnp.pad(p, 1), *loop[1])

        return jax.lax.while_loop(going, body, (rounds, (jnp.zeros_like(b), b, b, (b * b).sum())))[1][0]

    def solver(_, reps, w, rounds):
        b = jnp.asarray(source_term(w))
        return median(reps, lambda: solve(b, rounds).block_until_ready()), solve(b, rounds).sum()

    return {"solver": solver}


def torch_works():
    import torch

    torch.cuda.synchronize()

    def graph_of(work):
        work()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        return graph

    def solver(_, reps, w, rounds):
        b = torch.from_numpy(source_term(w)).cuda()
        first = (torch.zeros_like(b), b, b, (b * b).sum())
        state = [t.clone() for t in first]

        def assign(targets, values):
            for target, value in zip(targets, values):
                target.copy_(value)

        @torch.compile(dynamic=False)
        def one_round(*state):
            assign(state, solver_round(lambda p: torch.nn.functional.pad(p, (1,) * 4), *state))

        graph = graph_of(lambda: one_round(*state))

        def solve():
            assign(state, first)
            for _ in range(rounds):
                graph.replay()
                if state[3].item() <= CONVERGED:
                    break

        return median(reps, solve), state[0].sum()

    def chain(_, reps, n, steps):
        x, first = (torch.from_numpy(noise(seed, n)).cuda() for seed in (1, 2))
        y, scaled, shifted = first.clone(), SCALE * x, x - SCALE
        # Terms in x alone are worked out ahead, so that each step is one kernel.
        step = (
            lambda: y.add_(x, alpha=SCALE),
            lambda: torch.sub(scaled, y, out=y),
            lambda: y.addcmul_(x, x, value=-SCALE),
            lambda: torch.add(shifted, y, alpha=0.999, out=y),
        )
        graph = graph_of(lambda: [step[kind]() for kind in kinds(steps)])
        figure = median(reps, graph.replay, torch.cuda.synchronize)
        y.copy_(first)
        graph.replay()
        return figure, y.double().sum()

    return {"solver": solver, "chain": chain}


def cupy_works():
    here = os.path.dirname(__file__)
    os.environ["CUPY_CACHE_DIR"] = os.path.join(here, "cupy")
    import cupy

    finish = cupy.cuda.Device().synchronize
    finish()
    with open(os.path.join(here, "../kernels/chain.cu")) as file:
        source = file.read()

    def chain(_, reps, n, steps):
        module = cupy.RawModule(code=source)
        kernels = [module.get_function(f"step{kind}") for kind in kinds(steps)]
        y = cupy.asarray(noise(2, n))
        args = np.int32(n), np.float32(SCALE), cupy.asarray(noise(1, n)), y

        def run():
            for kernel in kernels:
                kernel((n // 256,), (256,), args)

        figure = median(reps, run, finish)
        y.set(noise(2, n))
        run()
        return figure, y.get().sum(dtype=np.float64)

    def cached(_, reps, *unused):
        def load():
            cupy.clear_memo()
            cupy.RawKernel(source, "step0").compile()

        return median(reps, load), math.nan

    def copy(mode, reps, kibibytes, _):
        host = np.ones(kibibytes << 10, np.uint8)
        device = cupy.asarray(host)
        work = (lambda: device.set(host)) if mode == "upload" else (lambda: device.get(out=host))
        return median(reps, work, finish), math.nan

    return {"chain": chain, "cached": cached, "copy": copy}


def main():
    # Whatever the libraries print must stay out of the replies.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    works = {"jax": jax_works, "torch": torch_works, "cupy": cupy_works}[sys.argv[1]]()
    print("ready", file=replies)
    for request in sys.stdin:
        work, mode, *numbers = request.split()
        try:
            print(*map(float, works[work](mode, *map(int, numbers))), file=replies)
        except Exception as error:
            print(" ".join(repr(error).split()), file=replies)


main()
