// The whole C++ interface.
#pragma once

#include "restride/autograd.h"
#include "restride/copy.h"
#include "restride/device.h"
#include "restride/dtype.h"
#include "restride/error.h"
#include "restride/layout.h"
#include "restride/matmul.h"
#include "restride/options.h"
#include "restride/order.h"
#include "restride/plan.h"
#include "restride/rearrange.h"
#include "restride/runtime.h"
#include "restride/sum.h"
#include "restride/tensor.h"
#include "restride/values.h"
