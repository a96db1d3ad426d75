"""Runs one command from a cold start, and lists the programs that it traces, lowers and compiles.

python benchmarks/cold_start.py audit --attack=mettack
"""

import contextlib
import io
import os
import sys
import tempfile
import time
from collections import Counter, defaultdict

STAGES = {
    "/jax/core/compile/jaxpr_to_mlir_module_duration": "lowering",
    "/jax/core/compile/backend_compile_duration": "compiling",
}
LISTED = 25


def main(arguments: list[str]) -> None:
    start = time.perf_counter()
    import jax.monitoring

    from launch import cli

    programs: Counter[str] = Counter()
    seconds: dict[str, Counter[str]] = defaultdict(Counter)

    def record(event: str, duration: float, fun_name: str = "", **_: object) -> None:
        if stage := STAGES.get(event):
            seconds[stage][fun_name] += duration
            programs[fun_name] += stage == "compiling"

    jax.monitoring.register_event_duration_secs_listener(record)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{folder}/compiled"
        try:
            cli.main([*arguments, f"--out={folder}/run"])
        except SystemExit as end:
            if end.code:
                raise

    print("| program | count | lowering, s | compiling, s |\n|---|--:|--:|--:|")
    for name, spent in seconds["compiling"].most_common(LISTED):
        print(f"| `{name}` | {programs[name]} | {seconds['lowering'][name]:.1f} | {spent:.1f} |")
    lowering, compiling = (seconds[stage].total() for stage in STAGES.values())
    print(f"| all | {programs.total()} | {lowering:.1f} | {compiling:.1f} |")
    print(f"\n{time.perf_counter() - start:.1f} s on the clock, and {time.process_time():.1f} s of CPU time.")


if __name__ == "__main__":
    main(sys.argv[1:])
