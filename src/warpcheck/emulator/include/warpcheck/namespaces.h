// Many files open these namespaces and then use nothing from them.
#pragma once

namespace nvcuda::wmma {}
namespace thrust {}
