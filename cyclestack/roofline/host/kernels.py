"""The host's sweep kernel, as LLVM vector code. Written out, it is vectorised on every processor."""

import ctypes
from functools import cached_property
from typing import Any

from cyclestack.base.jit import Array
from cyclestack.base.jit.compiler.host import llvm

_TYPES = {"fp32": ("float", 4), "fp64": ("double", 8)}
_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)

# Each element is read, put through `chain` multiply-adds and written back.
# A line that starts with * is repeated for each vector of a group, whose number is #.
_TEMPLATE = """
declare VECTOR @llvm.fmuladd.SUFFIX(VECTOR, VECTOR, VECTOR)
define void @sweep(VECTOR* %data, i64 %vectors, i64 %chain, i64 %passes) "min-legal-vector-width"="BITS" {
entry:
  br label %pass
pass:
  %p = phi i64 [0, %entry], [%p1, %passed]
  br label %group
group:
  %g = phi i64 [0, %pass], [%g1, %store]
  %base = getelementptr VECTOR, VECTOR* %data, i64 %g
* %at# = getelementptr VECTOR, VECTOR* %base, i64 #
* %in# = load volatile VECTOR, VECTOR* %at#
  br label %link
link:
  %c = phi i64 [0, %group], [%c1, %link]
* %x# = phi VECTOR [%in#, %group], [%y#, %link]
* %y# = call VECTOR @llvm.fmuladd.SUFFIX(VECTOR %x#, VECTOR HALVES, VECTOR HALVES)
  %c1 = add i64 %c, 1
  %more = icmp slt i64 %c1, %chain
  br i1 %more, label %link, label %store
store:
* store volatile VECTOR %y#, VECTOR* %at#
  %g1 = add i64 %g, GROUP
  %within = icmp slt i64 %g1, %vectors
  br i1 %within, label %group, label %passed
passed:
  %p1 = add i64 %p, 1
  %again = icmp slt i64 %p1, %passes
  br i1 %again, label %pass, label %done
done:
  ret void
}
"""


class SweepKernel:
    def __init__(self, precision: str) -> None:
        self._type, self.element_bytes = _TYPES[precision]
        self._cpu, self._features = llvm().get_host_cpu_name(), llvm().get_host_cpu_features().flatten()
        features = self._features.split(",")
        self.vector_bytes = 64 if "+avx512f" in features else 32 if "+avx" in features else 16
        # Enough independent chains to fill the pipes, within the 16 or 32 vector registers.
        self._vectors = 16 if self.vector_bytes == 64 or "+neon" in features else 12
        self.group_bytes = self._vectors * self.vector_bytes

    def run(self, data: Array, chain: int, passes: int) -> None:
        """`data` is aligned to a vector, and holds whole groups."""
        function = _SIGNATURE(self._engine.get_function_address("sweep"))
        function(data.ctypes.data, data.nbytes // self.vector_bytes, chain, passes)

    @cached_property
    def _engine(self) -> Any:
        target = llvm().Target.from_triple(llvm().get_process_triple())
        machine = target.create_target_machine(cpu=self._cpu, features=self._features, opt=3, jit=True)
        engine = llvm().create_mcjit_compiler(llvm().parse_assembly(self._code()), machine)
        engine.finalize_object()
        return engine

    def _code(self) -> str:
        lanes = self.vector_bytes // self.element_bytes
        text = "\n".join(
            "\n".join(line[1:].replace("#", str(n)) for n in range(self._vectors))
            if line[:1] == "*"
            else line
            for line in _TEMPLATE.splitlines()
        )
        for word, meaning in {
            "VECTOR": f"<{lanes} x {self._type}>",
            "SUFFIX": f"v{lanes}f{8 * self.element_bytes}",
            "HALVES": f"<{', '.join([f'{self._type} 0.5'] * lanes)}>",
            "BITS": 8 * self.vector_bytes,
            "GROUP": self._vectors,
        }.items():
            text = text.replace(word, str(meaning))
        return text
