"""The fault: the input's last stride is taken to be 1."""

import kernels
import references
import warpcheck as wc
from examples.patching import patched
from strategies.flow_ode import space


class UnitStrideFlowOde(kernels.FlowOde):
    library = patched("flow_ode.cu", {"x0(sample, thread)": "widen(x0.at(sample, 0)[thread])"})


flow_ode = wc.Target(reference=references.FlowOde, kernel=UnitStrideFlowOde, space=space)
