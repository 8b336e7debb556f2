#include "simulator/triton/Libdevice.h"

#include <ATen/native/Math.h>

#include <cmath>
#include <numbers>

#include "simulator/triton/Lanewise.h"

namespace openreg::triton {
namespace {

#define OPENREG_UNARY(name, expression) \
  {name, lanewise([](double x) -> double { return expression; })}
#define OPENREG_BINARY(name, expression) \
  {name, lanewise([](double x, double y) -> double { return expression; })}
#define OPENREG_LIBM(name) OPENREG_UNARY(#name, ::name(x))
#define OPENREG_LIBM2(name) OPENREG_BINARY(#name, ::name(x, y))

/// Exact at the integers, as the sine of a rounded multiple of pi is not.
double sineOfHalfTurns(double x) {
  const double whole = std::nearbyint(x);
  return std::sin(std::numbers::pi * (x - whole)) * (std::fmod(whole, 2) == 0 ? 1 : -1);
}

/// `lgamma` itself writes a global.
double logOfGamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

// clang-format off
constexpr auto kLibdevice = std::to_array<NamedFunction>({
    OPENREG_LIBM(acos), OPENREG_LIBM(acosh), OPENREG_LIBM(asin), OPENREG_LIBM(asinh),
    OPENREG_LIBM(atan), OPENREG_LIBM(atanh), OPENREG_LIBM(cbrt), OPENREG_LIBM(cos),
    OPENREG_LIBM(cosh), OPENREG_LIBM(erf), OPENREG_LIBM(erfc), OPENREG_LIBM(exp),
    OPENREG_LIBM(exp10), OPENREG_LIBM(exp2), OPENREG_LIBM(expm1), OPENREG_LIBM(ilogb),
    OPENREG_LIBM(j0), OPENREG_LIBM(j1), OPENREG_LIBM(log), OPENREG_LIBM(log10),
    OPENREG_LIBM(log1p), OPENREG_LIBM(log2), OPENREG_LIBM(logb), OPENREG_LIBM(rint),
    OPENREG_LIBM(round), OPENREG_LIBM(sin), OPENREG_LIBM(sinh), OPENREG_LIBM(tan),
    OPENREG_LIBM(tanh), OPENREG_LIBM(tgamma), OPENREG_LIBM(trunc), OPENREG_LIBM(y0),
    OPENREG_LIBM(y1),
    OPENREG_LIBM2(atan2), OPENREG_LIBM2(copysign), OPENREG_LIBM2(fdim), OPENREG_LIBM2(fmod),
    OPENREG_LIBM2(hypot), OPENREG_LIBM2(nextafter), OPENREG_LIBM2(pow), OPENREG_LIBM2(remainder),
    OPENREG_UNARY("cospi", sineOfHalfTurns(0.5 - std::fabs(std::remainder(x, 2)))),
    OPENREG_UNARY("cyl_bessel_i0", calc_i0(x)),
    OPENREG_UNARY("cyl_bessel_i1", calc_i1(x)),
    OPENREG_UNARY("erfcinv", -calc_ndtri(x / 2) / std::numbers::sqrt2),
    OPENREG_UNARY("erfcx", calc_erfcx(x)),
    OPENREG_UNARY("erfinv", calc_erfinv(x)),
    OPENREG_UNARY("isfinite", std::isfinite(x)),
    OPENREG_UNARY("isinf", std::isinf(x)),
    OPENREG_UNARY("isnan", std::isnan(x)),
    OPENREG_UNARY("lgamma", logOfGamma(x)),
    OPENREG_UNARY("normcdf", std::erfc(-x / std::numbers::sqrt2) / 2),
    OPENREG_UNARY("normcdfinv", calc_ndtri(x)),
    OPENREG_UNARY("saturate", std::fmin(std::fmax(x, 0), 1)),
    OPENREG_UNARY("signbit", std::signbit(x)),
    OPENREG_UNARY("sinpi", sineOfHalfTurns(x)),
    OPENREG_BINARY("jn", ::jn(static_cast<int>(x), y)),
    OPENREG_BINARY("yn", ::yn(static_cast<int>(x), y)),
    OPENREG_BINARY("ldexp", std::ldexp(x, static_cast<int>(y))),
    OPENREG_BINARY("nextafterf", std::nextafter(static_cast<float>(x), static_cast<float>(y))),
});
// clang-format on

#undef OPENREG_UNARY
#undef OPENREG_BINARY
#undef OPENREG_LIBM
#undef OPENREG_LIBM2

} // namespace

Function findInLibdevice(std::string_view name) {
  return name.ends_with(".f64") ? findIn(kLibdevice, name.substr(0, name.rfind('.'))) : nullptr;
}

} // namespace openreg::triton
