import kernels
import references
import warpcheck as wc
from strategies.flow_ode import space

flow_ode = wc.Target(reference=references.FlowOde, kernel=kernels.FlowOde, space=space)
