"""A task for `in_turns`, in a module that a new process imports quickly."""


def noting(log, name, wait):
    if name == "broken":
        raise ValueError(name)
    with log.open("a", buffering=1) as file:
        print(name, "is ready", file=file)
        wait()
        print(name, "is timed", file=file)
    return name
