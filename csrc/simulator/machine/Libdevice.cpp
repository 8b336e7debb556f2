// The mathematical functions of CUDA's libdevice that have no vector code.
#include <ATen/native/Math.h>

#include <cmath>
#include <numbers>

#include "simulator/machine/Lanewise.h"

namespace openreg::machine {
namespace {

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

} // namespace

#define OPENREG_UNARY(name, expression) \
  case Op::name:                        \
    return oneByOne([](double x) -> double { return expression; });
#define OPENREG_BINARY(name, expression) \
  case Op::name:                         \
    return oneByOne([](double x, double y) -> double { return expression; });

Function findInLibdevice(Op op, Type type) {
  if (op == Op::Nextafter && type == Type::F32) {
    return oneByOne([](float x, float y) { return std::nextafter(x, y); });
  }
  if (type != Type::F64) {
    return {};
  }
  switch (op) {
    OPENREG_UNARY(Acos, std::acos(x))
    OPENREG_UNARY(Acosh, std::acosh(x))
    OPENREG_UNARY(Asin, std::asin(x))
    OPENREG_UNARY(Asinh, std::asinh(x))
    OPENREG_UNARY(Atan, std::atan(x))
    OPENREG_UNARY(Atanh, std::atanh(x))
    OPENREG_UNARY(Cbrt, std::cbrt(x))
    OPENREG_UNARY(Cos, std::cos(x))
    OPENREG_UNARY(Cosh, std::cosh(x))
    OPENREG_UNARY(Cospi, sineOfHalfTurns(0.5 - std::fabs(std::remainder(x, 2))))
    OPENREG_UNARY(CylBesselI0, calc_i0(x))
    OPENREG_UNARY(CylBesselI1, calc_i1(x))
    OPENREG_UNARY(Erf, std::erf(x))
    OPENREG_UNARY(Erfc, std::erfc(x))
    OPENREG_UNARY(Erfcinv, -calc_ndtri(x / 2) / std::numbers::sqrt2)
    OPENREG_UNARY(Erfcx, calc_erfcx(x))
    OPENREG_UNARY(Erfinv, calc_erfinv(x))
    OPENREG_UNARY(Exp, std::exp(x))
    OPENREG_UNARY(Exp10, ::exp10(x))
    OPENREG_UNARY(Exp2, std::exp2(x))
    OPENREG_UNARY(Expm1, std::expm1(x))
    OPENREG_UNARY(Ilogb, std::ilogb(x))
    OPENREG_UNARY(J0, ::j0(x))
    OPENREG_UNARY(J1, ::j1(x))
    OPENREG_UNARY(Lgamma, logOfGamma(x))
    OPENREG_UNARY(Log, std::log(x))
    OPENREG_UNARY(Log10, std::log10(x))
    OPENREG_UNARY(Log1p, std::log1p(x))
    OPENREG_UNARY(Log2, std::log2(x))
    OPENREG_UNARY(Logb, std::logb(x))
    OPENREG_UNARY(Normcdf, std::erfc(-x / std::numbers::sqrt2) / 2)
    OPENREG_UNARY(Normcdfinv, calc_ndtri(x))
    OPENREG_UNARY(Round, std::round(x))
    OPENREG_UNARY(Sin, std::sin(x))
    OPENREG_UNARY(Sinh, std::sinh(x))
    OPENREG_UNARY(Sinpi, sineOfHalfTurns(x))
    OPENREG_UNARY(Tan, std::tan(x))
    OPENREG_UNARY(Tanh, std::tanh(x))
    OPENREG_UNARY(Tgamma, std::tgamma(x))
    OPENREG_UNARY(Y0, ::y0(x))
    OPENREG_UNARY(Y1, ::y1(x))
    OPENREG_BINARY(Atan2, std::atan2(x, y))
    OPENREG_BINARY(Fdim, std::fdim(x, y))
    OPENREG_BINARY(Fmod, std::fmod(x, y))
    OPENREG_BINARY(Hypot, std::hypot(x, y))
    OPENREG_BINARY(Jn, ::jn(static_cast<int>(x), y))
    OPENREG_BINARY(Ldexp, std::ldexp(x, static_cast<int>(y)))
    OPENREG_BINARY(Nextafter, std::nextafter(x, y))
    OPENREG_BINARY(Pow, std::pow(x, y))
    OPENREG_BINARY(Remainder, std::remainder(x, y))
    OPENREG_BINARY(Yn, ::yn(static_cast<int>(x), y))
    default:
      return {};
  }
}

#undef OPENREG_UNARY
#undef OPENREG_BINARY

} // namespace openreg::machine
