// The whole C++ interface.
#pragma once

#include "restride/copy.h"
#include "restride/device.h"
#include "restride/dtype.h"
#include "restride/error.h"
#include "restride/layout.h"
#include "restride/options.h"
#include "restride/plan.h"
#include "restride/runtime.h"
