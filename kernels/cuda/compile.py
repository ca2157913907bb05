"""Compiles the kernels to all.ptx, and assembles that. It needs requirements.txt, and no GPU."""

import argparse
import ctypes
import os
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

HERE = Path(__file__).resolve().parent
PTX = HERE / "all.ptx"
# A fused multiply-add would round otherwise than the CPU does.
OPTIONS = [b"--gpu-architecture=compute_70", b"--std=c++17", b"--fmad=false"]
TARGETS = ["sm_80", "sm_90"]


def installed(package: str, path: str) -> str:
    return str(distribution(package).locate_file(path))


def strings(items: list[bytes]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(items))(*items)


def compile_ptx() -> bytes:
    folder = Path(installed("nvidia-cuda-nvrtc-cu12", "nvidia/cuda_nvrtc/lib"))
    # NVRTC opens this one by name, which works only once it is loaded.
    ctypes.CDLL(str(next(folder.glob("libnvrtc-builtins.so.*"))))
    nvrtc, program = ctypes.CDLL(str(folder / "libnvrtc.so.12")), ctypes.c_void_p()

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, text)
        return text.value

    parts = sorted(HERE.glob("*.cu*"))
    texts, names = strings([part.read_bytes() for part in parts]), strings([part.name.encode() for part in parts])
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), b'#include "all.cu"', b"module.cu", len(parts), texts, names)
    if nvrtc.nvrtcCompileProgram(program, len(OPTIONS), strings(OPTIONS)) != 0 or fetch("ProgramLog").strip():
        sys.exit(fetch("ProgramLog").decode())
    return fetch("PTX")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="compare with all.ptx, and leave it as it is")
    ptx = compile_ptx()
    if b"fma." in ptx:
        sys.exit("the PTX has a fused multiply-add, which the CPU kernels do not")
    if not parser.parse_args().check:
        PTX.write_bytes(ptx)
    elif PTX.read_bytes() != ptx:
        sys.exit(f"{PTX.name} is not what the kernels compile to; run this without --check")
    ptxas = installed("nvidia-cuda-nvcc-cu12", "nvidia/cuda_nvcc/bin/ptxas")
    for target in TARGETS:
        subprocess.run([ptxas, "--warning-as-error", f"--gpu-name={target}", "-o", os.devnull, PTX], check=True)


if __name__ == "__main__":
    main()
