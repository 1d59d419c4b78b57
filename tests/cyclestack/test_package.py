import cloudpickle

import cyclestack


def test_a_function_that_uses_the_package_can_go_to_another_process():
    script = {"__name__": "__main__", "cyclestack": cyclestack}
    exec("def runner(): return cyclestack.run", script)
    assert cloudpickle.loads(cloudpickle.dumps(script["runner"]))() is cyclestack.run
