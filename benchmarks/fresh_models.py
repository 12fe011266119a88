"""Real models that are held back: report the package's figures on them, and never tune it on them.

Once a design has been changed to suit one of these, move that model to real_models.py.
"""

from benchmarks.real_models import (
    BINOMIAL,
    GAMMA,
    NEGATIVE_BINOMIAL,
    POISSON,
    RealModel,
    bam,
    gam,
    indicator,
    month,
    row_number,
)

_COLLEGE = "Outstate ~ Private + s(Room.Board) + s(PhD) + s(perc.alumni) + s(Expend) + s(Grad.Rate)"
_VISITS = "visits ~ s(age) + s(school) + s(income) + chronic + health + gender + insurance"

MODELS = {
    "auto": RealModel(
        "ISLR::Auto",
        "mpg ~ s(horsepower) + s(weight) + s(acceleration) + s(year) + origin",
        gam("mpg ~ s(horsepower) + s(weight) + s(acceleration) + s(year) + origin"),
        labels=("origin",),
    ),
    "college": RealModel("ISLR::College", _COLLEGE, gam(_COLLEGE)),
    "cps": RealModel(
        "AER::CPS1988",
        "log(wage) ~ s(experience) + s(education) + ethnicity + region + parttime",
        bam("log(wage) ~ s(experience) + s(education) + ethnicity + region + parttime"),
    ),
    "trees": RealModel(
        "datasets::trees",
        "Volume ~ s(Girth) + s(Height)",
        gam("Volume ~ s(Girth) + s(Height)", "Gamma('log')"),
        GAMMA,
    ),
    "slid": RealModel(
        "carData::SLID",
        "wages ~ s(age, by=sex) + s(education)",
        gam("wages ~ sex + s(age, by=sex) + s(education)", "Gamma('log')"),
        GAMMA,
    ),
    "gag": RealModel(
        "MASS::GAGurine",
        "GAG ~ s(Age)",
        gam("list(GAG ~ s(Age), ~ s(Age))", "gaulss"),
        {"sigma": "s(Age)"},
    ),
    "kyphosis": RealModel(
        "rpart::kyphosis",
        "present ~ s(Age) + s(Start) + Number",
        gam("present ~ s(Age) + s(Start) + Number", "binomial"),
        BINOMIAL,
        derived={"present": indicator("Kyphosis", "present")},
    ),
    "pima": RealModel(
        "MASS::Pima.te",
        "diabetic ~ s(glu) + s(bmi) + s(ped) + s(age)",
        gam("diabetic ~ s(glu) + s(bmi) + s(ped) + s(age)", "binomial"),
        BINOMIAL,
        derived={"diabetic": indicator("type", "Yes")},
    ),
    "wells": RealModel(
        "carData::Wells",
        "switched ~ te(arsenic, distance) + education",
        gam("switched ~ te(arsenic, distance) + education", "binomial"),
        BINOMIAL,
        derived={"switched": indicator("switch", "yes")},
    ),
    "bacteria": RealModel(
        "MASS::bacteria",
        "present ~ s(week) + trt + re(ID)",
        gam("present ~ s(week, k=5) + trt + s(ID, bs='re')", "binomial"),
        BINOMIAL,
        derived={"present": indicator("y", "y")},
    ),
    "nmes": RealModel("AER::NMES1988", _VISITS, gam(_VISITS, "nb"), NEGATIVE_BINOMIAL),
    "fatalities": RealModel(
        "AER::Fatalities",
        "fatal ~ s(beertax) + s(unemp) + s(year) + re(state)",
        gam(
            "fatal ~ s(beertax) + s(unemp) + s(year, k=7) + s(state, bs='re') + offset(log(pop))",
            "poisson",
        ),
        POISSON | {"exposure": "pop"},
    ),
    "lung_deaths": RealModel(
        "datasets::ldeaths",
        "value ~ s(time) + cyclic(m, period=12)",
        gam("value ~ s(time) + s(m, bs='cc')", "nb"),
        NEGATIVE_BINOMIAL,
        derived={"m": month},
    ),
    "lynx": RealModel("datasets::lynx", "log(value) ~ s(time)", gam("log(value) ~ s(time, k=50)")),
    "beaver": RealModel(
        "boot::beaver",
        "temp ~ s(t) + activ",
        gam("temp ~ s(t) + activ"),
        derived={"t": row_number},
    ),
    "rats": RealModel(
        "nlme::BodyWeight",
        "weight ~ s(Time, by=Diet) + re(Rat, slope=Time)",
        gam("weight ~ Diet + s(Time, by=Diet) + s(Rat, bs='re') + s(Rat, Time, bs='re')"),
        labels=("Diet", "Rat"),
    ),
    "pigs": RealModel(
        "geepack::dietox",
        "Weight ~ s(Time) + Cu + s(Time, group=Pig)",
        bam("Weight ~ s(Time) + Cu + s(Time, Pig, bs='fs', k=5)"),
        labels=("Pig",),
    ),
    "schools": RealModel(
        "nlme::MathAchieve",
        "MathAch ~ s(SES) + s(MEANSES) + Minority + Sex + re(School)",
        bam("MathAch ~ s(SES) + s(MEANSES) + Minority + Sex + s(School, bs='re')"),
        labels=("School",),
    ),
    "wheat": RealModel(
        "nlme::Wheat2",
        "yield ~ te(latitude, longitude) + re(variety)",
        gam("yield ~ te(latitude, longitude) + s(variety, bs='re')"),
    ),
    "sacramento": RealModel(
        "modeldata::Sacramento",
        "log(price) ~ s(sqft) + s(longitude, latitude) + type",
        gam("log(price) ~ s(sqft) + s(longitude, latitude, k=60) + type"),
    ),
}
