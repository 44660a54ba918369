#include "harness/shapes/vocabulary.hpp"

#include <algorithm>
#include <cctype>
#include <iterator>
#include <span>
#include <string_view>

#include "support/text.hpp"

namespace warpwright::harness {
namespace {

// Our word, and then the others for it.
using Synonyms = std::span<const std::string_view>;

constexpr std::string_view headings_of_all[] = {
    "dtype type datatype precision indtype inputdtype intype inputtype elementtype",
    "activation act"};

constexpr std::string_view product_headings[] = {
    "op layout trans transpose",
    "transa transposea atrans atranspose atransposed ta at opa layouta alayout",
    "transb transposeb btrans btranspose btransposed tb bt opb layoutb blayout",
    "order major storageorder",
    "batch b batchcount batchsize batches numbatches",
    "dtype atype adtype dtypea",
    "type_b btype bdtype dtypeb",
    "type_c ctype cdtype dtypec",
    "type_d ddtype dtyped outtype outdtype outputtype outputdtype",
    "type_bias biastype biasdtype",
    "type_compute computetype accumulatortype acctype accdtype",
    "bias_axis bias hasbias"};

constexpr std::string_view window_headings[] = {
    "n batchsize minibatch mb",
    "c channels inchannels inputchannels cin ic",
    "k outchannels outputchannels cout oc filters",
    "d depth",
    "h height ih hin inh inputh",
    "w width iw win inw inputw",
    "t kd kerneld kerneldepth filterd",
    "r kh kernelh kernelheight filterh filterheight",
    "s kw kernelw kernelwidth filterw filterwidth",
    "window kernel filter kernelsize filtersize windowsize ksize",
    "pad padding",
    "pad_d paddingd",
    "pad_h paddingh ph hpad",
    "pad_w paddingw pw wpad",
    "stride strides",
    "stride_h sh hstride u",
    "stride_w sw wstride v",
    "groups group groupcount g",
    "layout memoryformat dataformat",
    "has_bias bias",
    "type_result outtype outdtype outputtype outputdtype"};

constexpr std::string_view types[] = {
    "f32 float float32 fp32 single s 32f 32fpedantic", "f16 half float16 fp16 h 16f",
    "bf16 bfloat16 16bf", "e4m3 e4m3fn float8e4m3fn float8e4m3 fp8e4m3 f8e4m3 8fe4m3",
    "e5m2 float8e5m2 fp8e5m2 f8e5m2 8fe5m2", "i8 int8 s8 8i", "i32 int32 s32 32i",
    "tf32 tfloat32 tensorfloat32 32ffasttf32", "f32_split 32femulated16bfx9",
    // These are types too, which the settings then refuse by name.
    "f64 double float64 fp64 64f", "fp8 float8 f8", "complex64", "complex128", "uint8", "int4"};

constexpr std::string_view transpositions[] = {
    "n no false 0 none notrans cublasopn opn r row rowmajor",
    "t yes true 1 c trans transposed cublasopt cublasopc opt col column colmajor columnmajor"};
constexpr std::string_view orders[] = {"row_major row rows r orderrow",
                                       "column_major col column columns colmajor ordercol"};
constexpr std::string_view bias_axes[] = {"none 0 false no", "per_column 1 true yes"};
constexpr std::string_view layouts[] = {"channels_last ndhwc nwc torchchannelslast",
                                        "channels_first ncdhw ncw torchcontiguousformat"};

constexpr std::string_view result_words =
    "time times us ms ns sec secs seconds latency runtime elapsed duration flops gflops tflops "
    "gflop tflop tops gbps gb bandwidth throughput speedup efficiency utilization ratio spread "
    "error variant knobs hash mean median stddev p50 p90 p99 calls percent name label note notes "
    "comment comments";
constexpr std::string_view problem_words =
    "trans transpose transposed stride strides pad padding dilation dilations layout dtype batch "
    "batched groups bias epilogue ceil";

bool has_word(std::string_view words, const std::string& word) {
  return words.find(word) != words.npos && std::ranges::count(split(words, ' '), word) > 0;
}

// "transA", "trans_a" and "Trans A" are one name.
std::string letters_of(std::string word) {
  std::erase_if(word, [](unsigned char letter) { return letter < 0x80 && !std::isalnum(letter); });
  return word;
}

std::string look_up(Synonyms table, const std::string& word) {
  const std::string letters = letters_of(word);
  for (const std::string_view line : table) {
    std::string ours(line.substr(0, line.find(' ')));
    if (letters == letters_of(ours) || has_word(line, letters)) return ours;
  }
  return "";
}

std::string type_named(std::string word) {
  for (const std::string_view prefix :
       {"torch.", "numpy.", "np.", "jnp.", "tf.", "cuda_r_", "r_", "cublas_", "compute_"}) {
    if (word.starts_with(prefix)) word.erase(0, prefix.size());
  }
  if (word.ends_with("_r")) word.resize(word.size() - 2);
  return look_up(types, word);
}

bool has_any_word(std::string heading, std::string_view words) {
  std::ranges::replace_if(
      heading, [](unsigned char letter) { return !std::isalnum(letter); }, ' ');
  return std::ranges::any_of(split(heading, ' '),
                             [&](const std::string& word) { return has_word(words, word); });
}

}  // namespace

std::string setting_named(const std::string& heading, const Schema& operation,
                          const std::vector<std::string>& settings) {
  if (std::ranges::count(settings, heading) > 0) return heading;
  // Without its underscore, this one would be the operands' type.
  if (heading == "d_type" && operation.name == "gemm") return "type_d";
  const auto alike = std::ranges::find(settings, letters_of(heading), letters_of);
  if (alike != settings.end()) return *alike;
  const Synonyms own = operation.name == "gemm" ? Synonyms(product_headings)
                       : is_windowed(operation) ? Synonyms(window_headings)
                                                : Synonyms();
  for (const Synonyms table : {own, Synonyms(headings_of_all)}) {
    std::string setting = look_up(table, heading);
    if (std::ranges::count(settings, setting) > 0) return setting;
  }
  return "";
}

std::string our_value(const std::string& setting, const std::string& word) {
  std::string ours;
  if (setting == "dtype" || setting.starts_with("type")) ours = type_named(word);
  if (setting == "transa" || setting == "transb") ours = look_up(transpositions, word);
  if (setting == "order") ours = look_up(orders, word);
  if (setting == "bias_axis") ours = look_up(bias_axes, word);
  if (setting == "layout") ours = look_up(layouts, word);
  return ours.empty() ? word : ours;
}

bool is_type_name(const std::string& word) { return !type_named(word).empty(); }

bool is_result_heading(const std::string& heading) {
  return letters_of(heading).empty() || has_any_word(heading, result_words);
}

bool is_problem_heading(const std::string& heading) { return has_any_word(heading, problem_words); }

std::string misspelt_setting(const std::string& heading, const std::vector<std::string>& settings) {
  std::string meant = closest(heading, settings);
  if (heading.size() < 4 || meant.size() < 5 || meant[0] != heading[0]) return "";
  // A slip of the hand swaps letters, or drops, adds or changes one.
  std::string typed = heading, right = meant, difference;
  std::ranges::sort(typed);
  std::ranges::sort(right);
  std::ranges::set_symmetric_difference(typed, right, std::back_inserter(difference));
  return difference.size() <= 2 ? meant : "";
}

}  // namespace warpwright::harness
