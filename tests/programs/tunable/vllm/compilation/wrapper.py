import os

import vllm


def aot_compile():
    # As in vLLM 0.26, the key includes the path of HOME.
    vllm.once(f"torch_compile_cache{os.path.expanduser('~')}/graph", 3)
