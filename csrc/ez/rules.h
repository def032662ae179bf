// The rules that a batch can be searched with.
#pragma once

#include "gumbel.h"
#include "puct.h"

namespace ez {

// Calls `body` with an object of the rule's type.
template <class Body>
EZ_FN void with_rule(const Settings& settings, Body body) {
  switch (settings.rule) {
    case kGumbelMctx:
      return body(Gumbel<Variant::kMctx>{});
    case kGumbelEfficientZero:
      return body(Gumbel<Variant::kEfficientZero>{});
    case kPuctMctx:
      return body(Puct<Variant::kMctx>{});
    case kPuctEfficientZero:
      return body(Puct<Variant::kEfficientZero>{});
  }
}

}  // namespace ez
