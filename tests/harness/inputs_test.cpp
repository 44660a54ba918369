// Number formats, problems as text, shape files and cuBLASLt logs.
#include <gmock/gmock.h>

#include <cmath>

#include "harness/numbers.hpp"
#include "harness/records.hpp"
#include "harness/shapes/cublaslt_log.hpp"
#include "harness/shapes/shape_file.hpp"
#include "lib/tuning/recorder.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace warpwright::harness {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

uint32_t bits_of(int type, double value) {
  uint32_t bits = 0;
  encode(type, value, &bits);
  return bits;
}

TEST(Numbers, EveryNarrowCodeSurvivesARoundTrip) {
  for (const int type : {WW_TYPE_F16, WW_TYPE_BF16, WW_TYPE_E4M3, WW_TYPE_E5M2, WW_TYPE_I8}) {
    for (uint32_t bits = 0; bits < 1U << (8 * size_of(type)); ++bits) {
      const double value = decode(type, &bits);
      if (!std::isfinite(value)) continue;
      ASSERT_EQ(bits_of(type, value), bits) << type_names()[type];
    }
  }
}

TEST(Numbers, KnownValues) {
  EXPECT_EQ(bits_of(WW_TYPE_F16, 1), 0x3c00);
  EXPECT_EQ(bits_of(WW_TYPE_F16, 0x1p-24), 1);
  EXPECT_EQ(bits_of(WW_TYPE_F16, 65520), 0x7c00);
  EXPECT_EQ(bits_of(WW_TYPE_F16, 1 + 0x1p-11), 0x3c00) << "a tie goes to the even code";
  EXPECT_EQ(bits_of(WW_TYPE_F16, 1 + 0x3p-11), 0x3c02);
  EXPECT_EQ(bits_of(WW_TYPE_BF16, -2), 0xc000);
  EXPECT_EQ(bits_of(WW_TYPE_F32, 0.1), 0x3dcccccd);
  EXPECT_EQ(bits_of(WW_TYPE_E4M3, 1000), 0x7e);
  EXPECT_EQ(bits_of(WW_TYPE_I8, -1000), 0x80);
  EXPECT_EQ(saturation_of(WW_TYPE_E4M3), 448);
  EXPECT_EQ(saturation_of(WW_TYPE_E5M2), 57344);
}

TEST(Numbers, PoisonIsNaNInEveryFloatingType) {
  const uint32_t bits = ~0U;
  for (const int type : {WW_TYPE_F32, WW_TYPE_F16, WW_TYPE_BF16, WW_TYPE_E4M3, WW_TYPE_E5M2}) {
    EXPECT_TRUE(std::isnan(decode(type, &bits)));
  }
}

TEST(Problem, DefaultsFollowTheShapeAndType) {
  const Problem problem =
      make_problem(parse_settings("dtype=e4m3,op=tt,m=3,n=5,k=7,batch=2,ldb=9"));
  EXPECT_EQ(problem.type_d, WW_TYPE_BF16);
  EXPECT_THAT((std::array{problem.lda, problem.ldb, problem.ldd}), ElementsAre(3, 9, 5));
  EXPECT_THAT((std::array{problem.stride_a, problem.stride_b, problem.stride_d}),
              ElementsAre(21, 45, 15));
  EXPECT_EQ(as_flags(problem), "--dtype e4m3 --op tt -m 3 -n 5 -k 7 --set batch=2,ldb=9");
}

TEST(Problem, WrongSettingsAreNamed) {
  for (const auto& [setting, message] :
       {std::pair{"lda=3", "lda is '3', but must be at least 4"},
        {"activation=tanh", "must be one of none, relu, gelu, silu"},
        {"alpha=nan", "alpha is 'nan', but must be a number"},
        {"batch=-1", "a whole number, 0 or more"},
        {"beta=1,c=absent", "as beta is not 0"},
        {"c=in_place,ldc=8", "C and D differ"},
        {"lda=999999999999999", "no device holds"},
        {"colour=red", "a setting's name is 'colour'"}}) {
    const Settings settings = parse_settings("m=4,n=4,k=4,"s + setting);
    EXPECT_THAT([&] { make_problem(settings); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(message)));
  }
}

std::vector<std::string> shapes_in(const std::string& bytes, const Settings& defaults = {}) {
  std::vector<std::string> shapes;
  for (const Shape& shape : parse_shapes(bytes, "mine.csv", defaults)) {
    shapes.push_back(describe(shape.problem));
  }
  return shapes;
}

std::string as_utf16(const std::string& text) {
  std::string bytes = "\xff\xfe";
  for (const char letter : text) bytes += {letter, '\0'};
  return bytes;
}

TEST(ShapeFile, ReadsTheSameHoweverItWasSaved) {
  for (
      const std::string& bytes : {
          "op,m,n,k\nnt,2048,32,500000\n"s,
          "\xef\xbb\xbfop,m,n,k\r\nnt,2048,32,500000\r\n"s,
          "op,m,n,k\rnt,2048,32,500000"s,
          "sep=;\nop;m;n;k\nnt;2.048;32,0;500000\n"s,
          " K , N , M , Op \n 500000 , 32 , 2048 , NT \n"s,
          "Our layers, 2nd draft,,\n,,,\n\nop,m,n,k,,\n,,,\nnt,2048,32,500000,,\n,,,\n"s,
          "\"# A \"\"quoted\"\" comment, too\"\n\"op\",m,n,k\n# 5\" wide\nnt,\"2,048\",32.0,5E+05\n"s,
          ",op,m,n,k,note\n0,nt,2048,32,\"500,000\",\"two\nlines\"\n"s,
          "#,layout,m,n,k\n1,nt,=\"2048\",'32,500\xc2\xa0"
          "000\n#,layout,m,n,k\n"s,
          "op   m     n   k\nnt   2048  32  500000\n"s,
          "| op | m | n | k |\n|---|--:|---|---|\n| nt | 2048 | 32 | 500000 |\n"s,
          as_utf16("op\tm\tn\tk\r\nnt\t2048\t32\t500000\r\n"),
      }) {
    EXPECT_THAT(shapes_in(bytes), ElementsAre("f32 nt 2048x32x500000")) << bytes;
  }
}

TEST(ShapeFile, AColumnOverridesTheFlagUnlessItsCellIsBlank) {
  EXPECT_THAT(shapes_in("m;n;k;DType;Batch;beta\n1;2;3;bf16;4;0,5\n1;2;3;;;\n",
                        {{"dtype", "f16"}, {"batch", "2"}}),
              ElementsAre("bf16 nn 1x2x3 batch=4,beta=0.5", "f16 nn 1x2x3 batch=2"));
}

TEST(ShapeFile, ErrorsNameTheLineAndTheValue) {
  for (const auto& [bytes, message] : {
           std::pair{"m,n,k\n1,2,3\n\n1,x,3\n", "mine.csv:4: error: n is 'x'"},
           {"m,n,k\n1,2.5,3\n", "n is '2.5', but must be a whole number"},
           {"m,n,k\n1,2.048,3\n", "n is '2.048', but must be a whole number"},
           {"m;n;k\n1;2.000;3\n", "could be 2 or 2000"},
           {"m,n,k\n1,2\n", "mine.csv:2: error: k is ''"},
           {"m,n,k\n2,048,3,4\n", "this row has 4 cells, but the header has 3"},
           {"op,m,n,k\nxy,1,2,3\n", "op is 'xy', but must be one of nn, nt, tn, tt"},
           {"m,n,k,dtpye\n1,2,3,f16\n", "did you mean 'dtype'"},
           {"m,n,k,M\n1,2,3,4\n", "the column 'm' appears twice"},
           {"1,2,3\n", "no row names the columns m, n, k"},
           {"m,n,k\n", "there are no shapes"},
           {"PK\x03\x04", "save it as CSV"},
       }) {
    const std::string text = bytes;
    EXPECT_THAT([&] { shapes_in(text); }, ThrowsMessage<Error>(HasSubstr(message)));
  }
}

TEST(ShapeFile, ResultsCanBeReadAsShapes) {
  const Problem problem =
      make_problem(parse_settings("dtype=tf32,op=tn,m=3,n=5,k=7,lda=4,alpha=0.3,activation=gelu"));
  Record record = record_of(problem);
  record.insert(record.end(), {{"knobs", "split=2,order=\"1\""}, {"ours_us", std::nan("")}});
  EXPECT_THAT(shapes_in(to_csv({record})), ElementsAre(describe(problem)));
}

TEST(ShapeFile, ReadsWhatTheRuntimeRecords) {
  const Problem problem = make_problem(parse_settings(
      "dtype=f32_split,op=tn,m=3,n=5,k=7,batch=2,stride_b=0,lda=4,bias_axis=per_row"));
  const TemporaryFolder folder;
  runtime::record_problem(folder / "recorded.csv", runtime::make_problem(problem));
  EXPECT_THAT(shapes_in(read_text(folder / "recorded.csv")), ElementsAre(describe(problem)));
}

std::vector<std::string> windows_in(const std::string& text, const std::string& defaults) {
  std::vector<std::string> names;
  for (const Shape& shape : parse_shapes(text, "layers.csv", parse_settings(defaults)))
    names.push_back(describe(shape.problem));
  return names;
}

TEST(ShapeFile, AConvolutionWithoutAPassMeansAllThree) {
  EXPECT_THAT(
      windows_in(
          "n,c,k,h,w,r,s,pad,pass,layout,batch\n2,3,4,9,9,3,3,1\n2,3,4,1,9,1,3,1,update,nchw,5\n",
          "operation=conv,dtype=tf32"),
      ElementsAre("tf32 conv forward n=2,c=3,k=4,h=9,w=9,r=3,s=3,pad=1",
                  "tf32 conv input_gradient n=2,c=3,k=4,h=9,w=9,r=3,s=3,pad=1",
                  "tf32 conv filter_gradient n=2,c=3,k=4,h=9,w=9,r=3,s=3,pad=1",
                  "tf32 conv filter_gradient n=5,c=3,k=4,w=9,s=3,pad=1,layout=channels_first"));
  EXPECT_THAT([] { windows_in("n,c,k,w,s\n1,1,1,4,3\n1,1,1,2,3\n", "operation=conv"); },
              ThrowsMessage<Error>(HasSubstr("layers.csv:3: error: the output is empty")));
}

TEST(ShapeFile, ResultsAndRecordingsOfWindowsCanBeReadAsShapes) {
  for (const char* settings :
       {"operation=conv,dtype=f32_split,pass=bprop,n=2,c=4,k=6,groups=2,d=3,w=9,t=2,s=3,pad_w=1,"
        "dilation=2,has_bias=1,align_result=4",
        "operation=pool,dtype=bf16,mode=l2,layout=chwn,n=2,c=4,h=5,w=9,j=2,r=2,s=3,stride_h=1"}) {
    const Problem problem = make_problem(parse_settings(settings));
    const std::string operation = operation_of(problem);
    const TemporaryFolder folder;
    runtime::record_problem(folder / "recorded.csv", to_runtime(problem));
    for (const std::string& text :
         {to_csv({record_of(problem)}), read_text(folder / ("recorded." + operation + ".csv"))}) {
      EXPECT_THAT(windows_in(text, "operation=" + operation), ElementsAre(describe(problem)));
    }
  }
}

TEST(ShapeFile, TheShippedSuitesAreWhole) {
  for (const auto& [name, count] : {std::pair{"large", 16},
                                    {"minibatch", 48},
                                    {"ragged", 27},
                                    {"llm", 24},
                                    {"deepbench", 160}}) {
    const auto shapes = read_shapes(WW_SOURCE_DIR "/benchmarks/shapes/"s + name + ".csv", {});
    EXPECT_EQ(shapes.size(), count);
    EXPECT_EQ(shapes[0].suite, name);
  }
  for (const auto& [name, layers] : {std::pair{"convnets", 29}, {"deepbench-conv", 90}}) {
    const std::string path = WW_SOURCE_DIR "/benchmarks/shapes/"s + name + ".csv";
    EXPECT_EQ(read_shapes(path, {{"operation", "conv"}}).size(), 3 * layers);
  }
}

// The log is from cuBLASLt 13.1 on an H100, as the peer ran these problems.
TEST(CublasLtLog, GivesBackTheProblemsThatWereRun) {
  EXPECT_THAT(
      shapes_in(read_text(WW_SOURCE_DIR "/tests/harness/cublaslt.log")),
      ElementsAre("f16 tn 64x128x48 batch=3,lda=72,bias_axis=per_column,activation=gelu,beta=1",
                  "tf32 nt 80x144x208",
                  "e4m3 nt 80x144x208 bias_axis=per_column,scale_mode_a=per_tensor,"
                  "scale_mode_b=per_tensor,fast_accumulation=1",
                  "e4m3 nt 80x144x208 scale_mode_a=per_row,scale_mode_b=per_row",
                  "i8 nt 80x144x208"));
}

TEST(CublasLtLog, NamesTheProblemThatTheSameCallWouldPose) {
  const std::string log = read_text(WW_SOURCE_DIR "/tests/harness/cublaslt.log");
  const auto edited = [&](const std::string& from, const std::string& to) {
    return shapes_in(std::string(log).replace(log.find(from), from.size(), to)).at(1);
  };
  EXPECT_EQ(edited("FAST_TF32", "FAST_16BF"), "tf32 nt 80x144x208");
  EXPECT_EQ(edited("FAST_TF32", "EMULATED_16BFX9"), "f32_split nt 80x144x208");
  EXPECT_EQ(edited("FA1000 Cdesc", "FA1004 Cdesc"), "tf32 nt 80x144x208");  // C is not read.
}

TEST(CublasLtLog, SkipsWhatItCannotUseAndSaysSo) {
  const std::string log = read_text(WW_SOURCE_DIR "/tests/harness/cublaslt.log");
  const std::string line = log.substr(0, log.find('\n') + 1);
  std::string f64 = line;
  f64.replace(f64.find("R_16F"), 5, "R_64F");
  std::string unaligned = line;
  unaligned.replace(unaligned.find("000 Adesc"), 3, "004");
  const LoggedProducts products =
      parse_cublaslt_log(line + f64 + line + f64 + unaligned + line.substr(0, 200), {});
  ASSERT_EQ(products.problems.size(), 2);
  EXPECT_EQ(products.problems[1].align_b, 4);
  EXPECT_THAT(products.skipped, ElementsAre("line 2: R_64F has no counterpart here",
                                            HasSubstr("line 6: the line has no")));
}

}  // namespace
}  // namespace warpwright::harness
