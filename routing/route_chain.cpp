#include "routing/route_chain.h"

#include <stdexcept>

#include "proxy/base/format.h"

namespace mcsidecar {

void RouteChain::check_layer(RouteTraits traits) {
  if (traits.stage >= top_stage_) {
    throw std::logic_error(format_string("a layer of stage {} cannot be above one of stage {}",
                                         std::to_underlying(traits.stage),
                                         std::to_underlying(top_stage_)));
  }
  if (handler_count_ + traits.handler_count > Call::kMaxHandlerCount) {
    throw std::logic_error(format_string("the chain needs {} completion handlers; the limit is {}",
                                         handler_count_ + traits.handler_count,
                                         Call::kMaxHandlerCount));
  }
  top_stage_ = traits.stage;
  handler_count_ += traits.handler_count;
}

}  // namespace mcsidecar
