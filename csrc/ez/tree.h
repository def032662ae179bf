// A tree and its storage, for programs that include the engine. rules/list.h has the searches.
#pragma once

#include "storage/tree.h"
