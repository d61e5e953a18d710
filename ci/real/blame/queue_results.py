"""Compute squares in a child process and collect them through a queue."""

from multiprocessing import Process, Queue


def work(results: Queue) -> None:
    for number in range(20_000):
        results.put((number, number * number))


if __name__ == "__main__":
    queue = Queue()
    child = Process(target=work, args=(queue,))
    child.start()
    child.join()
    print(sum(queue.get()[1] for _ in range(20_000)))
