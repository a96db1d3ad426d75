"""How soon `anneal`, once compiled, reaches the final accuracy of PyG's PRBCDAttack. See README.md."""

import argparse
import itertools
import statistics
from functools import partial

import judge
from jobs import JOBS
from measure import Call, measure, timed
from sides import ours

LEAST_EFFORT, MOST_EFFORT, GROWTH = 0.002, 1.0, 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", default="cora", help="a named data set")
    parser.add_argument("--seeds", type=int, default=3, help="timed calls a side, after one that is not")
    arguments = parser.parse_args()
    problem = judge.with_victim(arguments.graph)

    def shown(name: str, calls: list[Call]) -> tuple[float, float, float]:
        accuracy = judge.score_evasion(problem, [call.answer for call in calls], [])["accuracy"]
        seconds = statistics.median(call.seconds for call in calls)
        cpu = statistics.median(call.cpu_seconds for call in calls)
        print(f"| {name} | {100 * accuracy:.1f} | {seconds:.3f} | {cpu:.3f} |", flush=True)
        return accuracy, seconds, cpu

    print("| attack | accuracy | seconds | CPU seconds |\n|---|--:|--:|--:|")
    peer = measure(partial(JOBS["prbcd"].peers[0].prepare, problem), arguments.seeds, float("inf"))
    goal, peer_seconds, peer_cpu = shown("PyG's `PRBCDAttack`", peer.calls[1:])

    efforts = (LEAST_EFFORT * GROWTH**power for power in itertools.count())
    for effort in itertools.takewhile(lambda effort: effort <= MOST_EFFORT, efforts):
        work = ours.anneal(problem, effort)
        calls = [timed(work, seed) for seed in range(1 + arguments.seeds)]
        accuracy, seconds, cpu = shown(f"`anneal`, effort {effort:g}", calls[1:])
        if accuracy <= goal:
            print(f"\n{peer_seconds / seconds:.1f}× sooner, in {peer_cpu / cpu:.1f}× less CPU time.")
            return
    raise SystemExit("The search did not reach that accuracy.")


if __name__ == "__main__":
    main()
